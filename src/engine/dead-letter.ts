import { randomBytes } from 'node:crypto';
import { encode } from '../core/codec.ts';
import type { Fault } from '../core/fault.ts';
import { keys } from '../core/keyspace.ts';

/** A message that failed for good. It commits with its chunk. */
export interface DeadLetter extends Fault {
  id: string;
  job: string;
  instance: string;
  failedAt: Date;
}

/** Keeps the letters of one process in order within a millisecond. */
let serial = 0;

/** The store entries for a chunk's dead letters. */
export function deadLetterEntries(
  faults: readonly Fault[],
  job: string,
  instance: string,
  now: number,
): [string, string][] {
  if (faults.length === 0) return [];
  const time = Math.floor(now).toString(36).padStart(9, '0');
  const salt = randomBytes(3).toString('hex');
  return faults.map((fault) => {
    const id = `${time}${(serial++).toString(36).padStart(6, '0')}${salt}`;
    const letter: DeadLetter = { id, job, instance, failedAt: new Date(now), ...fault };
    return [keys.deadLetters(job) + id, encode(letter)];
  });
}
