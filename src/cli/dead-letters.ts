import type { Command } from 'commander';
import type { Fault } from '../core/fault.ts';
import { toJson } from '../core/json.ts';
import { show } from '../core/show.ts';
import { listDeadLetters } from '../jobs/inspect.ts';
import { formatTime, print, printable } from './output.ts';
import { storeOption, withExistingStore } from './store-option.ts';

export function addDeadLettersCommand(program: Command): void {
  program
    .command('dead-letters')
    .description('list the messages that failed for good, with their place and error')
    .argument('[job]', 'only those of this job')
    .addOption(storeOption('here'))
    .option('--json', 'print them whole, as JSON Lines')
    .action(deadLetters);
}

function deadLetters(job: string | undefined, flags: { store?: string; json?: boolean }): Promise<void> {
  return withExistingStore(flags.store, async (store) => {
    let isEmpty = true;
    for await (const letter of listDeadLetters(store, { job })) {
      isEmpty = false;
      await print(
        flags.json
          ? toJson(letter)
          : printable(
              [`${letter.id}  ${letter.job}  ${formatTime(letter.failedAt)}`, ...faultLines(letter), ''].join('\n'),
            ),
      );
    }
    if (isEmpty && !flags.json)
      await print(
        job === undefined ? 'There are no dead letters.' : `There are no dead letters of a job named ${job}.`,
      );
  });
}

export function faultLines({ place, stage, error, message, causes = [] }: Fault): string[] {
  return [`${place}, at ${stage}: ${error.message}`, `message: ${show(message)}`, ...causes.flatMap(faultLines)].map(
    (line) => `  ${line}`,
  );
}
