import { dirname } from 'node:path';
import { type Command, Option } from 'commander';
import { RefusedError } from '../core/errors.ts';
import { option } from '../core/options.ts';
import { loadJob } from '../jobs/load-job.ts';
import { startJob } from '../jobs/run-job.ts';
import type { Summary } from '../jobs/summary.ts';
import { runInForeground } from './foreground.ts';
import { countOption, parseParams } from './params.ts';
import { resultsOption, storeOption } from './store-option.ts';

interface RunFlags {
  store?: string;
  results?: string;
  drain?: boolean;
  newInstance?: boolean;
  grace: string;
  json?: boolean;
  pushMetrics?: string;
  dryRun?: boolean;
  limit?: string;
  watch?: boolean;
  /** Set for the runs that `--watch` starts. */
  watched?: boolean;
}

const HELP = `
Examples:
  millrace run flows/people.ts file=people.csv
  millrace run flows/geocode.ts --drain
  millrace run flows/geocode.ts --dry-run --limit 5 --watch

Exit codes:
  0        completed, completed before, or drained
  1        failed or paused, and the same command resumes; or --drain made dead letters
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
    .option(
      '--dry-run',
      'start from the beginning on a throwaway store, change nothing, and print what sinks would get',
    )
    .option('--limit <count>', 'in a dry run: read only this many records from each source')
    .option('--watch', 'repeat the dry run when the module, what it imports or its local input changes')
    .addOption(new Option('--watched').hideHelp())
    .option('--push-metrics <url>', 'a Prometheus Pushgateway, for when it ends (default: $MILLRACE_PUSH_METRICS)')
    .option('--json', 'print the summary on stdout, as one JSON object')
    .addHelpText('after', HELP)
    .action(run);
}

async function run(module: string, pairs: string[], flags: RunFlags): Promise<void> {
  const { json = false, dryRun, limit, watch, watched = false, store, grace, pushMetrics, ...options } = flags;
  const needsDryRun = limit === undefined ? watch && '--watch' : '--limit';
  if (needsDryRun && !dryRun) throw new RefusedError(`${needsDryRun} is only for a dry run. Add --dry-run`);
  const actions = dryRun ? await import('./actions.ts') : undefined;
  const most = limit === undefined ? undefined : countOption(limit, '--limit');
  if (watch) return actions!.watch(module);

  const trial = actions?.openDryRun({ json, isWatched: watched });
  let push: ((summary: Summary) => Promise<void>) | undefined;
  const ending = { rest: trial?.finish, onEnd: async (summary: Summary) => push?.(summary) };
  await runInForeground({ name: module, json, display: actions?.dryRunDisplay(), ...ending }, async (log) => {
    option.duration(grace, '--grace');
    const settings = { params: parseParams(pairs), store, grace, near: dirname(module), log };
    const gateway = pushMetrics ?? process.env.MILLRACE_PUSH_METRICS;
    const pusher = gateway && !dryRun ? (await import('../service/metrics/push.ts')).pusherTo(gateway) : undefined;
    push = pusher && ((summary) => pusher(summary, log));
    const job = await loadJob(module);
    return trial?.start(job, { ...settings, limit: most }) ?? startJob(job, { ...settings, ...options });
  });
}
