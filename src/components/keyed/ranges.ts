import { RecordError } from '../../core/errors.ts';
import { show } from '../../core/show.ts';

/** Whole numbers, as the first and last of each unbroken run, in order. So only gaps take room. */
export type Ranges = number[];

const MAX_GAPS = 100_000;

export function sequenceNumber(given: unknown): number {
  const number = typeof given === 'bigint' ? Number(given) : given;
  if (Number.isSafeInteger(number)) return number as number;
  throw new RecordError(`the sequence number is ${show(given)}, but must be a whole number below 2^53`);
}

export function includes(ranges: Ranges, number: number): boolean {
  return ranges[runFrom(ranges, number)]! <= number;
}

/** Call it before `include`. */
export function checkRoom(ranges: Ranges, number: number): void {
  if (ranges.length < 2 * MAX_GAPS || includes(ranges, number - 1) || includes(ranges, number + 1)) return;
  throw new RecordError(
    `its key already has ${MAX_GAPS.toLocaleString('en')} gaps in its sequence numbers, which is the most. For input in no order at all, use sort()`,
  );
}

/** The number must be new. */
export function include(ranges: Ranges, number: number): void {
  const at = runFrom(ranges, number);
  const joinsEarlier = ranges[at - 1] === number - 1;
  const joinsLater = ranges[at] === number + 1;
  if (joinsEarlier && joinsLater) ranges.splice(at - 1, 2);
  else if (joinsEarlier) ranges[at - 1] = number;
  else if (joinsLater) ranges[at] = number;
  else ranges.splice(at, 0, number, number);
}

/** Where the first run is that ends at the number or later. */
function runFrom(ranges: Ranges, number: number): number {
  let low = 0;
  let high = ranges.length / 2;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (ranges[2 * middle + 1]! < number) low = middle + 1;
    else high = middle;
  }
  return 2 * low;
}
