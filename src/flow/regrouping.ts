import { type Component, keepsShape } from '../core/component.ts';
import { RefusedError } from '../core/errors.ts';
import type { StageKey } from '../core/partition.ts';
import { nameOfKey } from '../core/partition-key.ts';
import type { Sharding } from '../core/shards.ts';

export const ONE_LANE: Sharding = { count: 1, key: undefined };

/** What a stage would follow in a lane that has shards. */
export interface ShardedLane {
  shards: Sharding & { queue: string };
  stages: readonly { id: string; component: Component }[];
}

/**
 * How messages must be shared out anew before the stage, if the lane's shards could part what it must see together.
 * `split` is the id of the innermost one that is open.
 */
export function regroupingFor(
  { shards, stages }: ShardedLane,
  id: string,
  { orderKey, key = orderKey, nesting, remembers }: Component,
  split: string | undefined,
): Sharding | undefined {
  const { count } = shards;
  if (key) {
    const isUnchanged = stages.every(({ component }) => component.kind === 'queue' || keepsShape(component));
    if (!isUnchanged) return { count, key };
    if (shards.key)
      return fieldsOf(shards.key).every((field) => fieldsOf(key).includes(field)) ? undefined : { count, key };
    throw new RefusedError(
      `${id} goes by ${nameOfKey(fieldsOf(key))}, but the shards of '${shards.queue}' have no key, so its messages would lose their order. Give the queue that key, as in shards: { count: ${count}, by }`,
    );
  }
  if (nesting === -1)
    return shards.key && !stages.some((stage) => stage.id === split) ? { count, key: undefined } : undefined;
  // Nothing tells which messages share the state of a user's own component.
  return remembers ? ONE_LANE : undefined;
}

/** Whether each of the later shards is meant to get the messages of only one of the earlier, and so gets them in order. */
export function keepsOrder(earlier: Sharding, later: Sharding | undefined): boolean {
  if (!earlier.key || !later?.key || earlier.count !== later.count) return false;
  return String(fieldsOf(earlier.key)) === String(fieldsOf(later.key));
}

export function outOfOrder(id: string, queue: string): RefusedError {
  return new RefusedError(
    `${id} closes its windows by the times that messages state, but the shards of '${queue}' pass each other on the way to it, which would make messages late. Give the shards its key, or put it before the queue`,
  );
}

function fieldsOf({ parts }: StageKey): StageKey['parts'][number]['field'][] {
  return parts.map(({ field }) => field);
}
