import { Console } from 'node:console';
import { dirname } from 'node:path';
import type { Command } from 'commander';
import { RefusedError } from '../core/errors.ts';
import { reportOf } from '../core/fault.ts';
import { option } from '../core/options.ts';
import { show } from '../core/show.ts';
import { loadJob } from '../jobs/load-job.ts';
import { startJob } from '../jobs/run-job.ts';
import { type Summary, tallyOf } from '../jobs/summary.ts';
import { openDisplay } from './display.ts';
import { ProcessGuard } from './process-guard.ts';
import { resultsOption, storeOption } from './store-option.ts';

interface RunFlags {
  store?: string;
  results?: string;
  drain?: boolean;
  newInstance?: boolean;
  grace: string;
  json?: boolean;
}

const HELP = `
Examples:
  millrace run flows/people.ts file=people.csv
  millrace run flows/geocode.ts --drain

Exit codes:
  0        completed, completed before, or drained
  1        failed, and the same command resumes; or --drain made dead letters
  2        refused, and the same command won't help
  3        running elsewhere
  130/143  stopped by Ctrl-C or SIGTERM, and the same command resumes`;

export function addRunCommand(program: Command): void {
  program
    .command('run')
    .description('run a job, or resume it where it stopped')
    .argument('<module>', 'a .ts or .js file whose default export is job({ … })')
    .argument('[params...]', "the job's parameters, each as name=value")
    .addOption(storeOption('the module'))
    .addOption(resultsOption())
    .option('--drain', 'end a polling job when nothing is left to read, queued or delayed')
    .option('--new-instance', 'start from the beginning, whatever earlier runs with these parameters did')
    .option('--grace <duration>', 'how long a stop waits for the work in flight', '20s')
    .option('--json', 'print the summary on stdout, as one JSON object')
    .addHelpText('after', HELP)
    .action(run);
}

async function run(module: string, pairs: string[], { json, ...flags }: RunFlags): Promise<void> {
  const display = await openDisplay();
  const guard = new ProcessGuard(display.log);
  // The summary must be all that is on stdout.
  if (json) globalThis.console = new Console(process.stderr);
  let summary: Summary;
  try {
    option.duration(flags.grace, '--grace');
    const params = parseParams(pairs);
    const execution = startJob(await loadJob(module), { ...flags, params, near: dirname(module), log: display.log });
    guard.watch(execution);
    display.watch(execution);
    summary = await execution.finished;
  } catch (error) {
    summary = {
      status: 'refused',
      job: module,
      completedBefore: false,
      durationMs: 0,
      ...tallyOf([]),
      error: reportOf(error),
    };
  }
  display.finish(summary);
  process.stdout.write(json ? `${JSON.stringify(summary)}\n` : '', () => guard.exit(summary.status));
}

function parseParams(pairs: readonly string[]): Record<string, string> {
  const params = new Map<string, string>();
  for (const pair of pairs) {
    const [, name, value] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
    if (name === undefined) throw new RefusedError(`a parameter must be given as name=value, but one is ${show(pair)}`);
    if (params.has(name)) throw new RefusedError(`the parameter '${name}' is given twice`);
    params.set(name, value!);
  }
  return Object.fromEntries(params);
}
