import { isDeepStrictEqual } from 'node:util';
import { RefusedError } from '../../core/errors.ts';
import { MAX_PARTITIONS } from '../../core/partition.ts';
import { show } from '../../core/show.ts';
import type { PlannedPartition } from './stored-plan.ts';

const LONGEST_ID = 150;

/** Refuses a plan in which a record would be in two partitions, or in none. */
export function checkPartitions(partitions: readonly PlannedPartition[], of: string): void {
  const refusal = (problem: string): RefusedError => new RefusedError(`the partitions of ${of} ${problem}`);
  if (partitions.length > MAX_PARTITIONS)
    throw refusal(`are ${partitions.length}, which is more than the limit of ${MAX_PARTITIONS}`);
  const ids = new Set<string>();
  const owners = new Map<string, string>();
  let last: { id: string; to: unknown } | undefined;
  for (const { id, part } of partitions) {
    if (id === '' || id.length > LONGEST_ID)
      throw refusal(`need ids of 1 to ${LONGEST_ID} characters, but one is ${show(id)}`);
    if (ids.has(id)) throw refusal(`overlap: there are two with the id ${show(id)}`);
    ids.add(id);
    for (const member of part?.members ?? []) {
      if (owners.has(member)) throw refusal(`overlap: both ${owners.get(member)} and ${id} have ${member}`);
      owners.set(member, id);
    }
    if (!part?.span) continue;
    const { from, to } = part.span;
    if (isBefore(to, from)) throw refusal(`overlap: ${id} starts at ${show(from)}, and ends at ${show(to)}`);
    if (last && (from === undefined || !isDeepStrictEqual(last.to, from))) {
      const fault = isBefore(last.to, from) ? 'leave a gap' : 'overlap';
      throw refusal(
        `${fault}: ${last.id} ${last.to === undefined ? 'has no end' : `ends at ${show(last.to)}`}, and ${id} ${from === undefined ? 'has no start' : `starts at ${show(from)}`}. Each must start where the one before ends`,
      );
    }
    last = { id, to };
  }
}

/** Only a source knows the order of its text and its keys. */
function isBefore(one: unknown, other: unknown): boolean {
  const isMeasure = (value: unknown): boolean =>
    typeof value === 'number' ||
    typeof value === 'bigint' ||
    value instanceof Date ||
    (typeof value === 'string' && /^\d{4}-\d\d-\d\d/.test(value));
  return isMeasure(one) && isMeasure(other) && (one as number) < (other as number);
}
