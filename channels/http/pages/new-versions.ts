import { type BadRecord, RecordError } from 'millrace';
import { kindOf, show } from 'millrace/kit';
import { digestOf } from './digest.ts';
import type { Endpoint } from './endpoint.ts';
import type { Incremental } from './options.ts';
import { idOf, keyText } from './record-key.ts';
import { markOf, type SeenVersions } from './seen-versions.ts';
import { timeOf } from './time-of.ts';

/** A record that is read this soon after its time may change again and keep that time, which is often in whole seconds. */
const FRESH = 2000;

export interface SyncedList {
  endpoint: Endpoint;
  incremental: Incremental;
  seen: SeenVersions;
  /** An outage opens a reader again, but starts no new run. */
  runStartedAt: number;
}

interface Sifted {
  values: unknown[];
  keys: string[];
  bad: BadRecord[];
  /** The latest time of all the records, and the earliest of those that are new. */
  newest: number;
  oldestNew: number;
}

/** Picks the versions that have not been delivered, and notes them as seen. */
export function newVersions(
  records: readonly unknown[],
  { endpoint, incremental, seen }: SyncedList,
  { floor, providerTime }: { floor: number; providerTime: number },
): Sifted {
  const sifted: Sifted = { values: [], keys: [], bad: [], newest: -Infinity, oldestNew: Infinity };
  const { key = idOf } = endpoint.settings;
  const { name } = endpoint;

  function versionOf(record: unknown): { version: string; time: number } | { error: unknown } {
    try {
      const changed = incremental.by(record);
      const time = timeOf(changed);
      if (time === undefined) throw new RecordError(`incremental.by must give a time, but it gave ${show(changed)}`);
      return { version: `${keyText(key(record), name)}@${typeof changed === 'string' ? changed : time}`, time };
    } catch (error) {
      if ((kindOf(error) ?? 'record') !== 'record') throw error;
      return { error };
    }
  }

  /** The message's key, if it is new. A fresh version is known by its content, and has its mark negated. */
  function admit(record: unknown, version: string, time: number): string | undefined {
    const mark = markOf(version);
    if (seen.has(mark)) return undefined;
    const wasFresh = seen.has(-mark);
    const isFresh = Math.abs(providerTime - time) < FRESH;
    if (!isFresh || !wasFresh) seen.add(isFresh ? -mark : mark, time);
    if (!isFresh && !wasFresh) return version;
    const exact = `${version}#${digestOf(record)}`;
    if (seen.has(markOf(exact))) return undefined;
    seen.add(markOf(exact), time);
    return wasFresh ? exact : version;
  }

  // All that may throw comes first, since a record that is noted as seen must be delivered.
  for (const [at, found] of records.map(versionOf).entries()) {
    const record = records[at];
    if ('error' in found) {
      const { error } = found;
      const digest = digestOf(record);
      if (seen.has(markOf(digest))) continue;
      seen.add(markOf(digest), providerTime);
      sifted.bad.push({ key: digest, index: sifted.values.length + sifted.bad.length, raw: record, error });
      continue;
    }
    sifted.newest = Math.max(sifted.newest, found.time);
    const messageKey = found.time > floor ? admit(record, found.version, found.time) : undefined;
    if (messageKey === undefined) continue;
    sifted.values.push(record);
    sifted.keys.push(messageKey);
    sifted.oldestNew = Math.min(sifted.oldestNew, found.time);
  }
  return sifted;
}
