import type { Logger } from 'pino';
import { RefusedError } from '../../core/errors.ts';
import type { SourceKey } from '../../core/origin.ts';
import { bucketOf } from '../../core/partition-key.ts';

/** Where a source has changed in a few records, the groups that have none of those can still be compared. */
const GROUPS = 32;

/** Which records a partition has seen, and which it has kept: for each group of them, the sum of their keys' hashes. */
export interface Share {
  seen: number[];
  kept: number[];
}

export function emptyShare(): Share {
  return { seen: Array<number>(GROUPS).fill(0), kept: Array<number>(GROUPS).fill(0) };
}

export function addToShare({ seen, kept }: Share, key: SourceKey, isKept: boolean): void {
  const hash = bucketOf(String(key), 2 ** 31);
  const group = hash % GROUPS;
  seen[group] = (seen[group]! + hash) | 0;
  if (isKept) kept[group] = (kept[group]! + hash) | 0;
}

export function unsteadyKey(finding: string): RefusedError {
  return new RefusedError(
    `${finding}. The key of partitions must depend on the record alone, not on time or chance, and must not change while they run. Mend it, and pass --new-instance to start over`,
  );
}

/** Partitions that have seen the same records must between them have kept each once. The last is one that reads all. */
export function checkShares(source: string, shares: readonly Share[], log: Logger): void {
  const { seen } = shares.at(-1)!;
  const uneven = [...seen.keys()].filter(
    (group) => shares.reduce((sum, { kept }) => (sum + kept[group]!) | 0, 0) !== seen[group],
  );
  if (uneven.some((group) => shares.every((share) => share.seen[group] === seen[group])))
    throw unsteadyKey(`the partitions have taken some records of ${source} twice, or not at all`);
  if (uneven.length > 0)
    log.warn(
      `the partitions found different records in ${source}. One that came or went while they ran may be missing, and one whose key changed may also have been taken twice`,
    );
}
