import { hash } from 'node:crypto';
import { availableParallelism } from 'node:os';
import { isDeepStrictEqual } from 'node:util';
import type { ChannelContext } from '../../core/channel.ts';
import { encode } from '../../core/codec.ts';
import { RefusedError } from '../../core/errors.ts';
import { type FlowPlan, inputsOf } from '../../core/plan.ts';
import { show } from '../../core/show.ts';
import { type Arrangement, needsOrder } from './arrange.ts';
import { checkPartitions } from './check-parts.ts';
import { isEachOf } from './each-of.ts';
import { nameOfKey, textOfValue } from '../../core/partition-key.ts';
import type { PlannedPartition, StoredPlan } from './stored-plan.ts';

/** The partition for the values that no list has. */
const OTHER = 'other';

/** Room for a thread's modules, its heap and the messages that it has in flight. */
const THREAD_BYTES = 200 * 2 ** 20;

/** A container may see all the cores of its host, and have memory for few. */
export function threadsOf({ threads }: Arrangement): number {
  const fitting = Math.floor((process.constrainedMemory() || Infinity) / THREAD_BYTES);
  return threads ?? Math.max(1, Math.min(availableParallelism(), fitting));
}

/** The plan for a flow. A stored one stays, whatever count and values the flow now asks for. */
export async function makePlan(
  flow: FlowPlan,
  arrangement: Arrangement,
  stored: StoredPlan | undefined,
  context: ChannelContext,
): Promise<StoredPlan> {
  const rule = ruleOf(flow, arrangement);
  if (stored && stored.rule !== rule) throw plannedFor('another source or another key');
  const consolidated = consolidatedSinks(flow, arrangement, stored, context.log);
  if (stored && !isDeepStrictEqual(stored.consolidated, consolidated)) throw plannedFor('another kind of sink');
  if (stored && arrangement.keys) return stored;

  const { source } = inputsOf(flow)[0]!;
  const { partitions, listed } = await divide(flow, arrangement, stored, context);
  checkPartitions(partitions, source.identity);
  refuseCutGroups(flow, arrangement, partitions);
  if (stored?.partitions.some(({ id }, index) => id !== partitions[index]?.id))
    throw new RefusedError(
      `${source.identity} no longer has the partitions that were planned. Pass --new-instance to start over`,
    );
  return { count: partitions.length, rule, listed, consolidated, partitions };
}

function plannedFor(what: string): RefusedError {
  return new RefusedError(
    `its partitions were planned for ${what}. Change that back to resume, or pass --new-instance to start over`,
  );
}

function consolidatedSinks(
  flow: FlowPlan,
  arrangement: Arrangement,
  stored: StoredPlan | undefined,
  log: ChannelContext['log'],
): string[] {
  return flow.lanes.flatMap(({ output, destination }) => {
    if (!output) return [];
    const { id, identity } = destination!;
    // Rows that have begun to wait go on doing so, also if their order no longer matters.
    if (!output.sink.inParallel || (output.sink.lastWinsBy && stored?.consolidated.includes(id))) return id;
    if (!needsOrder(output.sink, flow, arrangement)) return [];
    if (stored)
      throw new RefusedError(
        `its partitions were planned to write to ${identity} side by side. Set ordered: false in partitions to resume, or pass --new-instance to start over`,
      );
    log.info(
      `the rows for ${identity} wait until all partitions have completed, so that the last with a key wins. If no key repeats, set ordered: false in partitions`,
    );
    return id;
  });
}

/** Cuts that only even out sizes know nothing of a chunk's groups. */
function refuseCutGroups(flow: FlowPlan, { range }: Arrangement, partitions: readonly PlannedPartition[]): void {
  const { source, together } = inputsOf(flow)[0]!;
  if (together && range === undefined && !isEachOf(source) && partitions.some(({ part }) => part?.span))
    throw new RefusedError(
      `a cut of ${source.identity} could fall between records that are to commit together. Use partitions: { hash } with a key that they share`,
    );
}

async function divide(
  flow: FlowPlan,
  arrangement: Arrangement,
  stored: StoredPlan | undefined,
  context: ChannelContext,
): Promise<Pick<StoredPlan, 'partitions' | 'listed'>> {
  const { keys, values, range, count } = arrangement;
  const threads = threadsOf(arrangement);
  if (values) return byValues(values);
  if (keys) {
    const description = `by a hash of ${nameOfKey([...keys.values()][0]!.fields)}`;
    return {
      partitions: Array.from({ length: count ?? threads }, (_, index) => ({ id: `${index + 1}`, index, description })),
    };
  }
  const { source } = inputsOf(flow)[0]!;
  const earlier = stored?.partitions.map(({ part }) => part!);
  // What a test has put in the source's place stays whole.
  const parts = (await source.partition?.(count, { ...context, range, threads, earlier })) ?? [{ data: undefined }];
  return {
    partitions: parts.map((part, index) => ({
      id: part.id ?? `${index + 1}`,
      index,
      description: part.description,
      part,
    })),
  };
}

function byValues(lists: NonNullable<Arrangement['values']>): Pick<StoredPlan, 'partitions' | 'listed'> {
  const ids = [...Object.keys(lists).filter((id) => id !== OTHER), OTHER];
  const listed = new Map<string, number>();
  const partitions = ids.map((id, index): PlannedPartition => {
    for (const value of lists[id] ?? []) {
      const before = listed.get(textOfValue(value)) ?? index;
      if (before !== index)
        throw new RefusedError(`the partitions overlap: both ${ids[before]} and ${id} have ${show(value)}`);
      listed.set(textOfValue(value), index);
    }
    const values = id === OTHER ? undefined : lists[id];
    return { id, index, values, description: values ? show(values) : 'all other values' };
  });
  return { partitions, listed: [...listed] };
}

/** A key's function counts by its text, since a changed one would move records to partitions that have passed them. */
function ruleOf(flow: FlowPlan, { keys, values, range }: Arrangement): string {
  const sources = inputsOf(flow).map(({ id, source }) => {
    const key = keys?.get(id);
    return [id, source.identity, key?.fields.map((field) => String(field).replaceAll(/\s+/g, ' ')), key?.positions];
  });
  return hash('sha256', encode([sources, values !== undefined, range]));
}
