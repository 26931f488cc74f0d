import { pipe, tap } from 'rxjs';
import type { BadRecord, Page, Source } from '../../core/channel.ts';
import type { Chunk } from '../../core/chunk.ts';
import { RefusedError } from '../../core/errors.ts';
import { isNote } from '../../core/origin.ts';
import { checkKeys, recordsIn } from '../../core/page.ts';
import type { Partition } from '../../core/partition.ts';
import type { FlowPlan, Input, LanePlan, Stage } from '../../core/plan.ts';
import type { Unit } from '../plan/run-flow.ts';
import { arrange, takenOnce } from './arrange.ts';
import { gatherer } from './consolidation.ts';
import { outputOf } from './markers.ts';
import { bucketOf, keyTextOf, nameOfKey, type PartitionKey } from '../../core/partition-key.ts';
import { addToShare, emptyShare, type Share, unsteadyKey } from './shares.ts';
import type { Division, PlannedPartition } from './stored-plan.ts';

/** Whether a key, as its text, belongs to the partition. */
type IsOwn = (text: string) => boolean;

/** Of so many first records the key is asked twice, so that one which goes by chance is refused before it does harm. */
const ASKED_TWICE = 100;

/** Where a reader that keeps only its share stands. */
export interface Sifted {
  position: unknown;
  /** How many records it has seen, by which those that have no keys are numbered. */
  seen: number;
  share: Share;
}

/** A whole flow, as one of its partitions runs it. */
export function partitionFlow(
  flow: FlowPlan,
  step: Unit,
  division: Division,
  { id, index, part, values }: PlannedPartition,
): FlowPlan {
  const { keys, checked } = arrange(flow);
  const { count, consolidated } = division;
  const partition: Partition = { id, index };
  const listed = division.listed && new Map(division.listed);
  const isOwn: IsOwn = (text) => index === (listed ? (listed.get(text) ?? count - 1) : bucketOf(text, count));

  function inputOf(input: Input): Input {
    const { source } = input;
    const key = keys?.get(input.id);
    const [field, ...others] = key?.fields ?? [];
    const wanted = values && typeof field === 'string' && others.length === 0 ? { field, values } : undefined;
    const own: Source<unknown> = {
      ...source,
      openReader: (context, position) =>
        source.openReader({ ...context, partition, part: part?.data, wanted }, position),
    };
    return {
      ...input,
      partitions: undefined,
      isPart: true,
      source: key ? sifted(own, key, isOwn, input.skipRules.length === 0) : own,
    };
  }

  function laneOf(lane: LanePlan): LanePlan {
    const { input, output, destination } = lane;
    const stages = lane.stages.map((stage) =>
      checked.has(stage) ? checking(stage, checked.get(stage)!, isOwn) : stage,
    );
    const own = { ...lane, input: input && inputOf(input), stages };
    // Results that lie outside the store are consolidated too, and their stage stands last until they are routed there.
    if (destination && consolidated.includes(destination.id))
      return {
        ...own,
        stages: [...(output ? stages : stages.slice(0, -1)), gatherer(destination.id)],
        output: undefined,
      };
    return { ...own, output: output && outputOf(lane, step, partition) };
  }

  return { ...flow, lanes: flow.lanes.map(laneOf) };
}

/**
 * Reads all, and keeps the partition's share. A record that is bad or has no key goes where null does. Where none may be
 * skipped, a bad one stops every partition, since once it is mended it may belong to any.
 */
function sifted(source: Source<unknown>, key: PartitionKey, isOwn: IsOwn, skipsNone: boolean): Source<unknown> {
  const takesBad = skipsNone || isOwn('');
  const lacksKey = (value: unknown): boolean => keyTextOf(key, value) === undefined;

  function sift(page: Page<unknown>, { seen, share: before }: Sifted): Page<unknown, Sifted> {
    checkKeys(page, source);
    const share = structuredClone(before);
    const own = { values: [] as unknown[], keys: [] as NonNullable<Page<unknown>['keys']>, bad: [] as BadRecord[] };
    const bad = page.bad ?? [];
    let passed = 0;
    const takeBadBefore = (value: number): void => {
      for (; passed < bad.length && bad[passed]!.index <= value + passed; passed++) {
        addToShare(share, bad[passed]!.key, takesBad);
        if (takesBad) own.bad.push({ ...bad[passed]!, index: own.values.length + own.bad.length });
      }
    };
    for (const [at, value] of page.values.entries()) {
      takeBadBefore(at);
      const text = keyTextOf(key, value);
      if (seen + at < ASKED_TWICE && keyTextOf(key, value) !== text)
        throw unsteadyKey(`the function gave two keys for one record of ${source.identity}`);
      const name = page.keys?.[at] ?? seen + at + 1;
      const isKept = isOwn(text ?? '');
      addToShare(share, name, isKept);
      if (!isKept) continue;
      own.values.push(value);
      own.keys.push(name);
    }
    takeBadBefore(Infinity);
    const taken = own.values.length + own.bad.length;
    const bytes = ((page.bytes ?? 0) * taken) / (recordsIn(page) || 1);
    const position = { position: page.position, seen: seen + recordsIn(page), share };
    return { ...page, ...own, bytes, position };
  }

  return {
    ...source,
    async openReader(context, from) {
      let at = (from as Sifted | undefined) ?? { position: undefined, seen: 0, share: emptyShare() };
      // Where no fingerprint shows that all partitions have read the same, their shares go by keys that name records.
      const showsKeys = context.showsKeys || !source.fingerprint;
      const reader = await source.openReader({ ...context, showsKeys }, at.position);
      if ('committed' in reader || 'committing' in reader) {
        await reader.close();
        throw takenOnce(source.identity);
      }
      return {
        async read(max) {
          const page = await reader.read(max);
          if (typeof page === 'string') return page;
          if (at.seen === 0 && isOwn('') && page.values.length > 0 && page.values.every(lacksKey))
            context.log.warn(
              `none of the first records of ${source.identity} has the key of the partitions, ${nameOfKey(key.fields)}, so they all go where null does`,
            );
          const own = sift(page, at);
          at = own.position;
          return own;
        },
        close: () => reader.close(),
      };
    },
  };
}

/** The stage, which refuses a message whose key another partition may have too. */
function checking(stage: Stage, key: PartitionKey, isOwn: IsOwn): Stage {
  const { component } = stage;
  const operator: typeof component.operator = (context) =>
    pipe(
      tap(({ values, origins }: Chunk) => {
        for (const [at, origin] of origins.entries()) {
          const text = isNote(origin) ? undefined : keyTextOf(key, values[at]);
          if (text === undefined || isOwn(text)) continue;
          throw new RefusedError(
            `${stage.id} must see all of a key in one partition, but its key for ${context.placeOf(origin)}, ${nameOfKey(key.fields)}, is not the one that the partitions go by. Give partitions: { hash } the same key, or move the stage to a later step`,
          );
        }
      }),
      component.operator(context),
    );
  return { ...stage, component: { ...component, operator } };
}
