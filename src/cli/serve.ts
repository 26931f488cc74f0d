import type { Command } from 'commander';
import { resultsOption, storeOption, withExistingStore } from './store-option.ts';

const HELP = `
It keeps each polling job running, fires schedules, and resumes what was interrupted. Any number of
workers may share a store, and the work. SIGTERM or Ctrl-C lets the work in flight commit, and exits 0.
The API and the dashboard ask for $MILLRACE_TOKEN, or else for the token in .millrace/token.

Examples:
  millrace serve flows/
  millrace serve flows/geocode.ts flows/day-end.ts --port 8080`;

export function addServeCommand(program: Command): void {
  program
    .command('serve')
    .description('run polling jobs and schedules until stopped, with an HTTP API and a dashboard')
    .argument('<paths...>', 'flow modules, or folders of them')
    .addOption(storeOption('the first module'))
    .addOption(resultsOption())
    .option('--port <number>', 'for the API and the dashboard; 0 is any that is free (default: 4680)')
    .option('--host <address>', 'any but loopback needs $MILLRACE_TOKEN (default: 127.0.0.1)')
    .option('--trust-local', 'unless $MILLRACE_TOKEN is set, ask for no token; not for use behind a proxy or a tunnel')
    .option('--webhook-port <number>', 'a second port, which has only the webhooks that check their callers')
    .option('--webhook-host <address>', 'the address of that port (default: 127.0.0.1)')
    .option('--concurrency <count>', "how many batch executions run at once; polling flows don't count", '8')
    .option(
      '--label <name>',
      'one that steps may ask for; repeat it for more (default: $MILLRACE_LABELS)',
      (name, earlier: string[] | undefined) => [...(earlier ?? []), name],
    )
    .option('--grace <duration>', 'how long a stop waits for the work in flight', '20s')
    .option('--notify <url>', 'a webhook for the jobs that have no notify of their own (default: $MILLRACE_NOTIFY)')
    .addHelpText('after', HELP)
    .action(async (paths, flags) => (await import('./serve-action.ts')).serve(paths, flags));

  addPauseCommand(program, 'pause', 'have the services on a store stop a job cleanly, and not start it');
  addPauseCommand(program, 'unpause', 'let the services on a store run a job again that was paused or stopped');
}

function addPauseCommand(program: Command, name: 'pause' | 'unpause', description: string): void {
  program
    .command(name)
    .description(description)
    .argument('<job>', "the job's name")
    .addOption(storeOption('here'))
    .option('--json', 'print the outcome as one JSON object')
    .action(async (job: string, { store: url, json }: { store?: string; json?: boolean }) => {
      const { changePause } = await import('../service/pause.ts');
      const paused = name === 'pause';
      await withExistingStore(url, (store) => changePause(store, job, paused));
      process.stdout.write(`${json ? JSON.stringify({ job, paused }) : `${job} is ${paused ? '' : 'not '}paused`}\n`);
    });
}
