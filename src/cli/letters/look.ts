import { open } from 'node:fs/promises';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { codeOf, messageOf, RefusedError } from '../../core/errors.ts';
import { toExact } from '../../core/exact-json.ts';
import { toJson } from '../../core/json.ts';
import type { Store } from '../../core/store.ts';
import { failedParts, noSuchLetter } from '../../jobs/dead-letters/correct.ts';
import { exportDeadLetters, type ExportFormat } from '../../jobs/dead-letters/export.ts';
import { summarizeDeadLetters } from '../../jobs/dead-letters/kinds.ts';
import {
  countDeadLetters,
  type DeadLetter,
  getDeadLetter,
  needsLetters,
  pageOfDeadLetters,
} from '../../jobs/dead-letters/list.ts';
import { counted, formatCount, formatTable, print, printable } from '../output.ts';
import { countOption } from '../params.ts';
import { type FilterFlags, type Flags, withSelection } from './selection.ts';
import { letterLines } from './text.ts';

const SHOWN = 50;
const PAGE = 1000;

export function list(targets: string[], flags: FilterFlags & { limit?: string; after?: string }): Promise<never> {
  return withSelection(targets, flags, async ({ store, filter }) => {
    const most = flags.limit === undefined ? (flags.json ? Infinity : SHOWN) : countOption(flags.limit, '--limit');
    let { after } = flags;
    let shown = 0;
    do {
      const { letters, next } = await pageOfDeadLetters(store, {
        ...filter,
        after,
        limit: Math.min(PAGE, most - shown),
      });
      for (const letter of letters)
        await print(flags.json ? toJson(letter) : printable([...letterLines(letter), ''].join('\n')));
      shown += letters.length;
      after = next;
    } while (after !== undefined && shown < most);
    if (after !== undefined) process.stderr.write(`There may be more. For the next ones, add --after ${after}\n`);
    if (shown > 0 || flags.json) return;
    const { job, ...others } = filter;
    const isFiltered = flags.after !== undefined || Object.values(others).some((value) => value !== undefined);
    await print(
      `There are no dead letters${job === undefined ? '' : ` of a job named ${job}`}${isFiltered ? ' that fit' : ''}.`,
    );
  });
}

export function count(targets: string[], flags: FilterFlags): Promise<never> {
  return withSelection(targets, flags, async ({ store, filter }) => {
    const total = await countDeadLetters(store, filter);
    const groups = needsLetters(filter) ? undefined : await summarizeDeadLetters(store, filter);
    if (flags.json) return print(JSON.stringify({ count: total, groups }));
    const rows = groups?.map((group) => [
      group.job,
      group.step ?? '',
      group.stage,
      group.error,
      formatCount(group.count),
    ]);
    if (rows?.length) await print(printable(formatTable([['JOB', 'STEP', 'STAGE', 'ERROR', 'LETTERS'], ...rows])));
    await print(counted(total, 'dead letter'));
  });
}

export function show(id: string, flags: Flags): Promise<never> {
  return withSelection([], flags, async ({ store }) => printLetter(await requireLetter(store, id), flags));
}

export async function requireLetter(store: Store, id: string): Promise<DeadLetter> {
  const letter = await getDeadLetter(store, id);
  if (!letter) throw noSuchLetter(id);
  return letter;
}

export function printLetter(letter: DeadLetter, { json }: Flags): Promise<void> {
  const exactly = ({ message, causes, ...fault }: DeadLetter | NonNullable<DeadLetter['causes']>[number]): object => ({
    ...fault,
    message: toExact(message),
    ...(causes && { causes: causes.map(exactly) }),
  });
  if (json) return print(toJson(exactly(letter)));
  const details = failedParts(letter).flatMap(({ message, error }, index) => [
    '',
    ...(letter.causes ? [`Part ${index + 1}:`] : []),
    typeof message === 'string' ? message : JSON.stringify(toExact(message), undefined, 2),
    ...(error.stack ? ['', error.stack] : []),
  ]);
  return print(printable([...letterLines(letter), ...details].join('\n')));
}

export function exportLetters(
  targets: string[],
  flags: FilterFlags & { format?: ExportFormat; output?: string },
): Promise<never> {
  return withSelection(targets, flags, async ({ store, filter }) => {
    const { output, json, format = json || /\.(?:jsonl|ndjson)$/i.test(output ?? '') ? 'jsonl' : 'csv' } = flags;
    const pieces = Readable.from(exportDeadLetters(store, filter, { format }));
    if (output === undefined) return pipeline(pieces, process.stdout, { end: false });
    const file = await open(output, 'wx').catch((error: unknown) => {
      throw new RefusedError(
        codeOf(error) === 'EEXIST' ? `${output} is there already` : `${output} can't be written: ${messageOf(error)}`,
      );
    });
    await pipeline(pieces, file.createWriteStream());
  });
}
