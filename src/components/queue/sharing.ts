import type { StageContext } from '../../core/component.ts';
import { RecordError } from '../../core/errors.ts';
import { isNote, type Origin } from '../../core/origin.ts';
import { keyTextOf, bucketOf, nameOfKey } from '../../core/partition-key.ts';
import { shardByGroup, shardByKey, type Sharding } from '../../core/shards.ts';

/** Gives an entry's shard, or throws if it is a bad record. */
export type ShardOf = (value: unknown, origin: Origin) => number;

/** With `isForStage`, the key is that of the stage behind the queue, which itself reports a message that lacks it. */
export function sharing({ count, key }: Sharding, context: StageContext, isForStage: boolean): ShardOf {
  const isAggregated = (depth: number): boolean => context.isAggregated(depth);
  let turn = 0;
  const keyless: ShardOf = (_, origin) => shardByGroup(origin, count, isAggregated) ?? turn++ % count;
  if (!key) return keyless;
  const fields = key.parts.map(({ field }) => field);
  const byKey = shardByKey(key, count);
  return (value, origin) => {
    if (isNote(origin)) return keyless(value, origin);
    const shard = isForStage ? bucketOf(keyTextOf({ fields }, value) ?? '', count) : byKey(value);
    if (shard === undefined) throw new RecordError(`it lacks the key that the shards go by, ${nameOfKey(fields)}`);
    return shard;
  };
}
