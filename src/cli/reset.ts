import type { Command } from 'commander';
import { resultsOption, storeOption } from './store-option.ts';

const HELP = `
It says what it will do, and asks. What the job has written stays, and so does its history.

Examples:
  millrace reset geocode
  millrace reset flows/people.ts file=people.csv --yes`;

export function addResetCommand(program: Command): void {
  program
    .command('reset')
    .description("forget a job's state and markers, so that its next run starts from the beginning")
    .argument('<job>', "the job's name, or the path of its module")
    .argument('[params...]', 'only the instance with these parameters, each as name=value')
    .addOption(storeOption('the module, or here'))
    .addOption(resultsOption())
    .option('-y, --yes', "don't ask")
    .option('--json', 'print what it did, or would do, as one JSON object')
    .addHelpText('after', HELP)
    .action(async (job, pairs, flags) => (await import('./actions.ts')).reset(job, pairs, flags));
}
