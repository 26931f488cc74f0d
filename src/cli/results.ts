import type { Command } from 'commander';
import { RefusedError } from '../core/errors.ts';
import { toJson } from '../core/json.ts';
import { redact } from '../core/secrets.ts';
import { asFollower, listResults, readResults } from '../jobs/read-results.ts';
import { openResults, openStore, type ResultsPlace, resultsUrl } from '../store/open-store.ts';
import { formatCount, print } from './output.ts';
import { resultsOption, storeOption } from './store-option.ts';

interface ResultsFlags {
  store?: string;
  results?: string;
  follow?: boolean;
}

export function addResultsCommand(program: Command): void {
  program
    .command('results')
    .description('print a capped collection as JSON Lines, oldest first')
    .argument('<name>', 'the name given to results()')
    .addOption(storeOption('here'))
    .addOption(resultsOption())
    .option('--follow', 'go on printing results as they commit, until Ctrl-C')
    .action(results);
}

async function results(name: string, { follow = false, ...flags }: ResultsFlags): Promise<void> {
  const url = resultsUrl(flags.results);
  const options = { follow, onOutage: warn };
  const open = (): Promise<ResultsPlace> =>
    url === undefined ? openStore(flags.store, { create: false }) : openResults(url);
  const place = await asFollower(open, options);
  try {
    const absent = await asFollower(() => whyAbsent(place, name), options);
    if (absent && !follow) throw new RefusedError(absent);
    if (absent) process.stderr.write(`waiting: ${absent}\n`);
    for await (const { value, missed } of readResults(place, name, options)) {
      if (missed > 0) warn(`the cap removed ${formatCount(missed)} results before they could be printed`);
      await print(toJson(value ?? null));
    }
  } finally {
    await place.close();
  }
}

async function whyAbsent(place: ResultsPlace, name: string): Promise<string | undefined> {
  const names: string[] = [];
  for await (const each of listResults(place)) names.push(each);
  if (names.includes(name)) return undefined;
  const others = names.length > 0 ? `It has ${names.join(', ')}` : 'If the job ran with --results, give that here too';
  return `there are no results named '${name}' in ${place.results.location}. ${others}`;
}

function warn(message: string): void {
  process.stderr.write(`warning: ${redact(message)}\n`);
}
