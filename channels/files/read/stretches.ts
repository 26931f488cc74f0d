import { hash } from 'node:crypto';
import type { Part, PartitionContext, SourceContext } from 'millrace';
import type { RecordSkipper } from '../format.ts';
import { localPlace } from '../places/local.ts';
import { cannotBePartitioned, standardStreams } from '../places/pipe.ts';
import type { TextStream } from '../text-stream.ts';
import { versionAt } from './download.ts';
import { type Input, InputFile, type Stretch } from './input-file.ts';

export interface Cut extends Stretch {
  /** A digest of its first line, by which its start is found again in a file that has been mended. */
  opening: string;
  /** Of the whole file. */
  fingerprint: string;
}

/** How far to go towards the next cut, in characters. 0 cuts here. */
type Guide = (text: TextStream, cutsMade: number) => number;

const LONGEST_STEP = 64 * 1024;

/** How many lines a cut may have moved by, and still be found. */
const REACH = 10_000;

const OPENING = 1024;

/**
 * Cuts a file into stretches of about one size. Only going through it from the start tells a line break in quotes from
 * one between records, and gives the lines their numbers.
 *
 * Cuts that are found again in a changed file may be wrong, but they still leave no gap and no overlap, and each
 * partition checks what it has committed.
 */
export async function cutFile(input: Input, count: number, context: PartitionContext): Promise<Part[]> {
  const { place, folder, rest } = input.site;
  if (place === standardStreams) throw cannotBePartitioned('stdin');
  const earlier = context.earlier?.map(({ data }) => data as Cut);
  if (earlier?.[0]!.version !== undefined && earlier[0].version === (await versionAt(place, folder + rest, context)))
    return [...context.earlier!];

  // The survey checks the totals.
  const verify = input.format.verify && (async (): Promise<void> => {});
  const file = new InputFile({ ...input, format: { ...input.format, verify } }, rest, context);
  try {
    await file.check(context as unknown as SourceContext);
    const guide = earlier ? toLines(await findAgain(await file.text(), earlier.slice(1))) : evenly(count);
    const text = await file.text();
    if (place === localPlace && file.version === undefined) throw cannotBePartitioned(file.name);
    const found = await findStarts(text, await input.format.survey!(text), earlier?.length ?? count, guide);
    const { offset: end, digest: fingerprint } = text.mark;
    // A stretch with nothing in it is kept only if it has been planned.
    const starts = found.filter(
      ({ start: { offset } }, index) =>
        earlier ?? (index === 0 || (offset < end && offset > found[index - 1]!.start.offset)),
    );
    const common = { version: file.version, head: found[0]!.start.digest, fingerprint };
    return starts.map(({ start, opening }, index): Part => {
      const next = starts[index + 1]?.start;
      const [from, to] = [start.offset, next?.offset ?? end];
      const description = `from line ${start.line}${next ? ` to line ${next.line - 1}` : ''}`;
      const data: Cut = { ...common, start, length: to - from, isLast: !next, opening };
      return { data, span: { from, to }, description };
    });
  } finally {
    file.close();
  }
}

/** It leaves the text at its end. */
async function findStarts(
  text: TextStream,
  records: RecordSkipper<unknown>,
  count: number,
  guide: Guide,
): Promise<Pick<Cut, 'start' | 'opening'>[]> {
  const starts: Pick<Cut, 'start' | 'opening'>[] = [];
  for (let hasMore = true; starts.length < count;) {
    const step = hasMore && starts.length > 0 ? guide(text, starts.length - 1) : 0;
    if (step > 0) {
      hasMore = await records.skip(Math.min(step, LONGEST_STEP));
      continue;
    }
    await text.fill(OPENING);
    starts.push({ start: { ...text.mark, learned: records.learned }, opening: openingOf(text) });
  }
  while (await records.skip(LONGEST_STEP));
  await text.skipTo(Infinity);
  return starts;
}

function evenly(count: number): Guide {
  return (text, cutsMade) => {
    const { fraction } = text;
    // A file of unknown size stays whole.
    if (fraction === undefined) return LONGEST_STEP;
    const missing = (cutsMade + 1) / count - fraction;
    return missing <= 0 ? 0 : Math.ceil((missing * text.mark.offset) / (fraction || 1) / 4) || 1;
  };
}

function toLines(lines: readonly number[]): Guide {
  // A step of a few characters is a line or a record, so the last steps can't go past the line.
  return ({ line }, cutsMade) => Math.max(0, Math.ceil((lines[cutsMade]! - line) / 4));
}

/** For each cut, the nearest line that reads as its first did. Without one, it has moved as far as the cut before. */
async function findAgain(text: TextStream, cuts: readonly Cut[]): Promise<number[]> {
  const sought = cuts.map(({ start, opening }) => ({ was: start.line, opening, moved: Infinity }));
  const byOpening = new Map<string, typeof sought>();
  for (const cut of sought) byOpening.set(cut.opening, [...(byOpening.get(cut.opening) ?? []), cut]);
  for (let near = 0; near < sought.length;) {
    if (text.buffer.length < OPENING) await text.fill(OPENING);
    if (text.line >= sought[near]!.was - REACH)
      for (const cut of byOpening.get(openingOf(text)) ?? [])
        if (Math.abs(text.line - cut.was) < Math.abs(cut.moved)) cut.moved = text.line - cut.was;
    let lineBreak = /\r\n?|\n/.exec(text.buffer);
    for (; !text.isAtEnd && (!lineBreak || lineBreak.index === text.buffer.length - 1);) {
      await text.more();
      lineBreak = /\r\n?|\n/.exec(text.buffer);
    }
    if (!lineBreak) break;
    text.consume(lineBreak.index + lineBreak[0].length, 1);
    if (text.line > sought[near]!.was + REACH) near++;
  }
  let shift = 0;
  return sought.map(({ was, moved }) => was + (shift = moved === Infinity ? shift : moved));
}

function openingOf({ buffer }: TextStream): string {
  return hash('sha256', buffer.slice(0, OPENING).split(/[\r\n]/, 1)[0]!).slice(0, 16);
}
