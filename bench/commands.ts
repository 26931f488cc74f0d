import { match } from 'node:assert';
import { join } from 'node:path';
import { type FlowPlan, from, job, read, results, runJob } from 'millrace';
import { writePayments } from './support/payments.ts';
import { projectFile, timeNode } from './support/programs.ts';

const COUNT = 100_000;

/** Times each command once, from the start of its process, and checks what it prints. */
export async function benchCommands(base: string): Promise<void> {
  const env = {
    INPUT: join(base, 'payments.csv'),
    DATABASE_URL: `sqlite:${join(base, 'payments.db')}`,
    MILLRACE_STORE: join(base, 'store.db'),
    BROKEN: 'yes',
  };
  async function time(command: string, args: string[], expected: RegExp): Promise<string> {
    const { seconds, megabytes, stdout } = await timeNode(
      [projectFile('dist/cli.js'), ...command.split(' '), ...args],
      env,
    );
    match(stdout, expected);
    console.log(`  ${command.padEnd(32)}${seconds.toFixed(2).padStart(8)} s  peak ${Math.round(megabytes)} MB`);
    return stdout;
  }

  console.log(`\nCommands, on a SQLite store with ${COUNT.toLocaleString('en')} results and as many dead letters`);
  writePayments(env.INPUT, COUNT);
  const numbers = Array.from({ length: COUNT }, (_, index) => ({ id: index + 1 }));
  const build = (): FlowPlan => read(from(numbers)).write(results('numbers', { max: COUNT }));
  await runJob(job({ name: 'numbers', build }), { store: env.MILLRACE_STORE });

  const module = projectFile('bench/flows/dead-letters.js');
  await time('--version', [], /^\d/);
  await time('check', [module], /transform/);
  const { execution } = JSON.parse(await time('run', [module, '--json'], /completed/)) as { execution: string };
  await time('status', [], /letters/);
  await time('logs', [execution], /dead letter/);
  await time('results', ['numbers'], new RegExp(`"id":${COUNT}}`));
  await time('dead-letters list', [], /over the limit/);
  await time('prune', ['--json'], /^{/);
  await time('reset', ['letters', '--yes', '--json'], /letters/);
}
