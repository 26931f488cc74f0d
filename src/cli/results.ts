import type { Command } from 'commander';
import { RefusedError } from '../core/errors.ts';
import { toJson } from '../core/json.ts';
import { listResults, readResults } from '../jobs/inspect.ts';
import { formatCount, print } from './output.ts';
import { storeOption, withExistingStore } from './store-option.ts';

export function addResultsCommand(program: Command): void {
  program
    .command('results')
    .description('print a capped collection as JSON Lines, oldest first')
    .argument('<name>', 'the name given to results()')
    .addOption(storeOption('here'))
    .option('--follow', 'go on printing results as they commit, until Ctrl-C')
    .action(results);
}

function results(name: string, { store: url, follow = false }: { store?: string; follow?: boolean }): Promise<void> {
  return withExistingStore(url, async (store) => {
    const names: string[] = [];
    for await (const each of listResults(store)) names.push(each);
    if (!names.includes(name)) {
      const absent = `there are no results named '${name}' in ${store.location}${names.length > 0 ? `. It has ${names.join(', ')}` : ''}`;
      if (!follow) throw new RefusedError(absent);
      process.stderr.write(`waiting: ${absent}\n`);
    }
    for await (const { value, missed } of readResults(store, name, { follow })) {
      if (missed > 0)
        process.stderr.write(`warning: the cap removed ${formatCount(missed)} results before they could be printed\n`);
      await print(toJson(value ?? null));
    }
  });
}
