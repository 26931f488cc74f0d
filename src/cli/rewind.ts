import type { Command } from 'commander';
import { storeOption } from './store-option.ts';

const HELP = `
The next run reads each record whose cursor is the value or later. It says what it will do, and asks.

Examples:
  millrace rewind geocode --to 1200
  millrace rewind flows/github-issues.ts repo=nodejs/node --to 2026-01-31T00:00:00Z --yes`;

export function addRewindCommand(program: Command): void {
  program
    .command('rewind')
    .description("move the cursor of a job's source back, or forward")
    .argument('<job>', "the job's name, or the path of its module")
    .argument('[params...]', "the job's parameters, each as name=value, if it has run with several sets")
    .requiredOption('--to <value>', 'a value of the cursor, such as an id or a time')
    .option('--source <name>', 'which source, if the flow has several')
    .addOption(storeOption('the module, or here'))
    .option('-y, --yes', "don't ask")
    .option('--json', 'print what it did, or would do, as one JSON object')
    .addHelpText('after', HELP)
    .action(async (job, pairs, flags) => (await import('./actions.ts')).rewind(job, pairs, flags));
}
