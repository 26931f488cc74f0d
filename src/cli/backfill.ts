import type { Command } from 'commander';
import { resultsOption, storeOption } from './store-option.ts';

const HELP = `
Times that have completed, here or in the service, are passed over, so the same command resumes.
The exit codes are those of run, for the first time that didn't complete.

Examples:
  millrace backfill flows/day-end.ts --from 2027-01-01 --to 2027-01-31 --list
  millrace backfill flows/day-end.ts --from 2027-01-01 --to 2027-01-31 --concurrency 4`;

export function addBackfillCommand(program: Command): void {
  program
    .command('backfill')
    .description("run a job for each of its schedule's times in a range of dates")
    .argument('<module>', 'a .ts or .js file whose default export is job({ schedule, … })')
    .argument('[params...]', "parameters beside the schedule's, each as name=value")
    .requiredOption('--from <date>', "the first day or time, in the schedule's zone")
    .requiredOption('--to <date>', 'the last day or time, which is included')
    .addOption(storeOption('the module'))
    .addOption(resultsOption())
    .option('--list', 'only print the times')
    .option('--concurrency <count>', 'how many runs go on at once', '1')
    .option('--keep-going', 'go on with the later times after one has failed')
    .option('--new-instance', 'run each time from the beginning, also those that have completed')
    .option('--grace <duration>', 'how long a stop waits for the work in flight', '20s')
    .option('--json', 'print the outcome on stdout, as one JSON object')
    .addHelpText('after', HELP)
    .action(async (module, pairs, flags) => (await import('./backfill-action.ts')).backfillRange(module, pairs, flags));
}
