import { type Command, Option } from 'commander';
import { resultsOption, storeOption } from './store-option.ts';

const HELP = `
A target is a letter's id, a job's name, or the path of its module.

Examples:
  millrace dead-letters payments --stage write --since 1d
  millrace dead-letters export payments --output rejects.csv
  millrace dead-letters correct ID --text '7,2026-01-31,12.50'
  millrace dead-letters correct ID --set currency=EUR
  millrace dead-letters replay payments --error ValidationError
  millrace dead-letters discard ID`;

type Action = 'list' | 'count' | 'show' | 'exportLetters' | 'correct' | 'replay' | 'discard';

export function addDeadLettersCommand(program: Command): void {
  const parent = program
    .command('dead-letters')
    .description('list, export, correct, replay or discard the messages that failed for good')
    .addHelpText('after', HELP);

  function add(name: string, action: Action, description: string, json: string): Command {
    return parent
      .command(name, { isDefault: action === 'list' })
      .description(description)
      .addOption(storeOption('the module, or here'))
      .option('--json', json)
      .action(async (given, flags) => (await import('./letters/actions.ts'))[action](given, flags));
  }

  filtered(add('list', 'list', 'list them by job, oldest first', 'print them whole, as JSON Lines'))
    .option('--limit <count>', 'at most this many (default: 50, and with --json all)')
    .option('--after <cursor>', 'go on after this JOB/ID');
  filtered(add('count', 'count', 'count them by job, step, stage and kind of error', 'print one JSON object'));
  add('show', 'show', 'show one in full', 'print it as JSON, in the form that correct --message takes').argument(
    '<id>',
  );
  filtered(
    add(
      'export',
      'exportLetters',
      'write them as CSV for a spreadsheet, or as JSON Lines',
      'the same as --format jsonl',
    ),
  )
    .addOption(
      new Option('--format <format>', 'default: csv, or as the name of the output says').choices(['csv', 'jsonl']),
    )
    .option('-o, --output <file>', 'a new file (default: stdout)');
  add('correct', 'correct', "change one's message, without replaying it", 'print the corrected letter')
    .argument('<id>')
    .option('--text <text>', 'the corrected line or record')
    .option('--message <json>', 'the corrected message')
    .option('--set <field=value...>', 'fields to change, each keeping its type')
    .option('--part <number>', 'which failed part of a group');
  filtered(
    add('replay', 'replay', 'give them back to the stages where they failed', 'print the outcome as one JSON object'),
  )
    .option('--all', 'those of all jobs')
    .option('--param <name=value...>', 'secret parameters, which the store does not keep')
    .option('--force', 'also those that would form a group of their own, miss a dedupe, or give parts again')
    .option('--wait <duration>', 'how long to wait for a running job (default: 30s)')
    .addOption(resultsOption());
  filtered(add('discard', 'discard', 'remove them for good', 'print the outcome as one JSON object'))
    .option('--all', 'those of all jobs')
    .option('-y, --yes', 'needed unless the letters are named by id');
}

function filtered(command: Command): Command {
  return command
    .argument('[targets...]', "ids, a job's name, or the path of its module")
    .option('--instance <id>', 'only those of this instance')
    .option('--step <name>', 'only those of this step')
    .option('--partition <id>', 'only those of this partition')
    .option('--stage <id>', 'only those that failed there, such as read, transform-1 or write')
    .option('--error <name>', 'only those with this kind of error')
    .option('--since <time>', 'only those that failed at or after a date, a time or a duration ago')
    .option('--until <time>', 'only those that failed before it')
    .addOption(new Option('--status <status>', 'only those in this state').choices(['dead', 'replaying']))
    .option('--search <text>', 'only those with this in their place, error or message');
}
