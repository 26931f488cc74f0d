import { type ChannelContext, RecordError, RefusedError } from 'millrace';
import { show } from 'millrace/kit';
import { companionTemplates, isShared } from '../companions.ts';
import type { Output } from './output.ts';

/** In bytes. Most disks take names of 255, and the rest of the name and a companion's ending need room too. */
const LONGEST_KEY = 160;

/** All that could mean something to a disk, a shell or a glob; a dot or a space at an end; and Windows' device names. */
const UNSAFE = /[^\p{L}\p{M}\p{N} _.,@+=-]|^[. ]|[. ]$|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))./giu;

const SHARED_COMPANIONS = 'names several files, so the names of their checksums and markers need {name} or {stem}';

/** A key as a part of a name. No two keys give the same, and none leads to another folder. */
export function keyInName(key: unknown): string {
  const isPlain = ['string', 'number', 'bigint', 'boolean'].includes(typeof key);
  const text = isPlain ? String(key) : '';
  if (text === '' || !text.isWellFormed())
    throw new RecordError(`splitBy must give text that is not empty, or a number, but it gave ${show(key)}`);
  const safe = text.replace(UNSAFE, (character) =>
    Buffer.from(character).toString('hex').toUpperCase().replaceAll(/../g, '%$&'),
  );
  if (Buffer.byteLength(safe) > LONGEST_KEY)
    throw new RecordError(`the key ${show(key)} takes more than the limit of ${LONGEST_KEY} bytes in a file's name`);
  return safe;
}

export const PARTITION = '{partition}';

/** The output with a partition's id in its name. Its identity stays, so that `reset` finds what all of them have staged. */
export function outputOf<T>(output: Output<T>, { partition }: ChannelContext): Output<T> {
  const { site, settings } = output;
  const name = site.show(site.rest);
  if (!site.rest.includes(PARTITION)) return output;
  if (!partition) throw new RefusedError(`${name} has ${PARTITION} in it, which needs the option partitions in read()`);
  if (companionTemplates(settings).some(isShared)) throw new RefusedError(`${name} ${SHARED_COMPANIONS}`);
  return { ...output, site: { ...site, rest: site.rest.replaceAll(PARTITION, keyInName(partition.id)) } };
}

export function fileName(template: string, key: string, number: number, periodStart: number): string {
  const fields: Record<string, () => string> = {
    key: () => key,
    n: () => String(number).padStart(5, '0'),
    time: () => new Date(periodStart).toISOString().replaceAll(/[-:]|\.\d+/g, ''),
  };
  return template.replaceAll(/\{(key|n|time)\}/g, (_, field: string) => fields[field]!());
}

/** Refuses a name that would not be different for each file. */
export function checkTemplate({ site, settings }: Pick<Output, 'site' | 'settings'>): void {
  const { roll, splitBy } = settings;
  const has = (field: string): boolean => site.rest.includes(`{${field}}`);
  const isCounted = roll?.size !== undefined || roll?.count !== undefined;
  const faults: [unknown, string][] = [
    [site.isGlob, 'is a glob or a folder, but a sink needs the name of a file'],
    [splitBy && !has('key'), 'needs {key} in it for splitBy, as in out/{key}.csv'],
    [!splitBy && has('key'), 'has {key} in it, which needs the option splitBy'],
    [isCounted && !has('n'), 'needs {n} in it for roll, as in out/part-{n}.csv'],
    [roll && !has('n') && !has('time'), 'needs {n} or {time} in it for roll, as in out/{time}.csv'],
    [!roll && has('n'), 'has {n} in it, which needs the option roll'],
    [!roll?.every && has('time'), 'has {time} in it, which needs the option roll: { every }'],
    [/(?:^|\/)\.\.(?:\/|$)/.test(site.rest), 'has .. after a part that varies'],
    [(roll ?? splitBy) && companionTemplates(settings).some(isShared), SHARED_COMPANIONS],
  ];
  const [, fault] = faults.find(([isFault]) => isFault) ?? [];
  if (fault) throw new RefusedError(`${site.show(site.rest)} ${fault}`);
}
