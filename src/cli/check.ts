import { type Command, Option } from 'commander';

const HELP = `
A variable or parameter that is not set gets a made-up value, and is listed.

Examples:
  millrace check flows/geocode.ts
  millrace check flows/people.ts file=people.csv --mermaid`;

export function addCheckCommand(program: Command): void {
  program
    .command('check')
    .description('validate a module without running it, and print the shape of its flow or plan')
    .argument('<module>', 'a .ts or .js file whose default export is job({ … })')
    .argument('[params...]', "the job's parameters, each as name=value")
    .addOption(new Option('--mermaid', 'print the shape as a Mermaid flowchart').conflicts('json'))
    .option('--json', 'print it as one JSON object')
    .addHelpText('after', HELP)
    .action(async (module, pairs, flags) => (await import('./actions.ts')).check(module, pairs, flags));
}
