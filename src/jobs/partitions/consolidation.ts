import { map } from 'rxjs';
import type { Reader, Source } from '../../core/channel.ts';
import { decode, Encoded } from '../../core/codec.ts';
import { type Component, HELD } from '../../core/component.ts';
import type { Counts } from '../../core/counts.ts';
import { after, keys, removeUnder, sortable, withPrefix } from '../../core/keyspace.ts';
import { flatten, type SourceKey } from '../../core/origin.ts';
import { type FlowPlan, inputsOf, type LanePlan, type Stage } from '../../core/plan.ts';
import { StageOutput } from '../../core/stage-output.ts';
import type { State } from '../../core/store.ts';
import type { Checkpoint } from '../../engine/checkpoint.ts';
import type { Change } from '../../engine/delivery.ts';
import { locate, placeOf } from '../../engine/places.ts';
import { rulesAfter } from '../../engine/skip-limits.ts';
import type { Unit } from '../plan/run-flow.ts';
import { type PackedRows, packRows, unpackRows } from './packed-rows.ts';
import { type Division, unitOfPartition } from './stored-plan.ts';

/*
 * A sink that has one writer, such as a file or a table that is replaced, gets the partitions' rows when all have
 * completed. Until then they wait in each partition's state, and an ordinary flow then takes them from there.
 */

interface Gathered {
  rows: PackedRows;
  origins: SourceKey[];
}

/** The next row to be read: its partition, the key of its batch or a lower one, and its index there. */
interface Position {
  partition: number;
  from: string;
  skipped: number;
}

const BATCH_SIZE = 1000;

/** A page of the store may hold many batches, but they are decoded one at a time. */
const BATCHES_AHEAD = 16;

const REMOVED_AT_ONCE = 500;

/** Takes a sink's place in a partition. */
export function gatherer(id: string): Stage {
  const operator: Component['operator'] = (context) => {
    let batches = 0;
    return map((chunk) => {
      const { ledger } = chunk;
      const stored = (values: unknown[], origins: typeof chunk.origins): Encoded[] =>
        Array.from({ length: Math.ceil(values.length / BATCH_SIZE) }, (_, index) => {
          const range = [index * BATCH_SIZE, (index + 1) * BATCH_SIZE] as const;
          return new Encoded({
            rows: packRows(values.slice(...range)),
            origins: origins.slice(...range).map(flatten),
          } satisfies Gathered);
        });
      let { values, origins } = chunk;
      let encoded: Encoded[];
      try {
        encoded = stored(values, origins);
      } catch {
        const output = new StageOutput(context, ledger);
        for (const [index, origin] of origins.entries()) output.pushStorable(values[index], origin, index);
        ({ values, origins } = output);
        encoded = stored(values, origins);
      }
      // Each attempt has a higher token, so the batches stay in order.
      for (const batch of encoded)
        context.state.set(ledger, `${HELD}${sortable(context.token)}${sortable(batches++)}`, batch);
      ledger.countsOf(id).held += values.length;
      return { values: [], origins: [], ledger };
    });
  };
  return { id, component: { kind: 'write', holds: true, operator }, aggregated: [], splits: [], depth: 0 };
}

/** Deletes the rows that have been consolidated. */
export async function removeGathered(
  state: State,
  step: Unit,
  { count, consolidated }: Division,
  commit: (changes: Change[]) => Promise<void>,
): Promise<void> {
  for (let partition = 0; partition < count; partition++) {
    for (const sink of consolidated)
      await removeUnder(state, gatheredPrefix(step, partition, sink), commit, REMOVED_AT_ONCE);
  }
}

function gatheredPrefix(step: Unit, partition: number, sink: string): string {
  return keys.stage(unitOfPartition(step, partition).instance, sink) + HELD;
}

/** The flow that gives each consolidated sink its rows, partition after partition. It may skip what they have left of the limits. */
export function consolidatingFlow(
  flow: FlowPlan,
  step: Unit,
  division: Division,
  partitions: readonly Checkpoint[],
): FlowPlan {
  const first = inputsOf(flow)[0]!;
  const skipRules = rulesAfter(first, partitions);
  const lanes = flow.lanes
    .filter(({ destination }) => division.consolidated.includes(destination?.id ?? ''))
    .map((lane, index): LanePlan => {
      const { destination, output } = lane;
      const name = `gathered-${index + 1}`;
      const source = gatheredRows(flow, division.count, (partition) =>
        gatheredPrefix(step, partition, destination!.id),
      );
      // The size of a commit matters only where each is seen.
      const chunk = output?.sink.inParallel ? first.chunk : undefined;
      const input = { id: name, source, skipLimit: first.skipLimit, skipRules, chunk, isPart: true };
      // Results that have yet to be routed are written by their last stage.
      return { name, input, after: [], stages: output ? [] : lane.stages.slice(-1), destination, output };
    });
  return { kind: 'flow', lanes, discards: [] };
}

/** The checkpoints of a consolidation, as what they add to the partitions': rows are no longer held, and none is read again. */
export function asConsolidated(checkpoints: readonly Checkpoint[]): Checkpoint[] {
  return checkpoints.map(({ source: _source, counts, ...checkpoint }) => {
    const sinks = Object.entries(counts).filter(([id]) => id !== checkpoint.lane);
    const moved = sinks.map(([id, each]): [string, Counts] => [id, { ...each, in: 0, held: -each.in }]);
    return { ...checkpoint, counts: Object.fromEntries(moved) };
  });
}

function gatheredRows(flow: FlowPlan, count: number, prefixOf: (partition: number) => string): Source<unknown> {
  // A mark in front keeps the engine from taking an origin for one of this flow's own.
  const originOf = (key: SourceKey): SourceKey => (typeof key === 'number' ? key : key.slice(1));
  return {
    identity: "the partitions' rows",
    place: (key) => placeOf(flow, originOf(key)),
    locate: (key) => locate(flow, originOf(key))!,
    openReader: async ({ shared }, position) =>
      readGathered(shared.state, count, prefixOf, position as Position | undefined),
  };
}

function readGathered(
  state: State,
  count: number,
  prefixOf: (partition: number) => string,
  start: Position = { partition: 0, from: '', skipped: 0 },
): Reader<unknown, Position> {
  let { partition, from, skipped } = start;
  let ahead: { key: string; value: string }[] = [];
  let batch: { values: unknown[]; origins: SourceKey[] } | undefined;
  return {
    async read(max) {
      while (ahead.length === 0) {
        if (partition >= count) return 'end';
        const range = withPrefix(prefixOf(partition));
        ahead = await state.scan({ ...range, from: from || range.from }, BATCHES_AHEAD);
        if (ahead.length === 0) [partition, from] = [partition + 1, ''];
      }
      const { key, value } = ahead[0]!;
      const { values, origins } = (batch ??= unpack(decode(value) as Gathered));
      const taken = [skipped, Math.min(values.length, skipped + max)] as const;
      [from, skipped] = [key, taken[1]];
      if (skipped === values.length) {
        ahead.shift();
        [from, skipped, batch] = [after(key), 0, undefined];
      }
      return {
        values: values.slice(...taken),
        keys: origins.slice(...taken).map((origin) => (typeof origin === 'number' ? origin : `=${origin}`)),
        bytes: (value.length * (taken[1] - taken[0])) / values.length,
        position: { partition, from, skipped },
      };
    },
    close() {},
  };
}

function unpack({ rows, origins }: Gathered): { values: unknown[]; origins: SourceKey[] } {
  return { values: unpackRows(rows), origins };
}
