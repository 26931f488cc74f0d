import type { Component, StageContext } from '../../core/component.ts';
import type { Duration } from '../../core/duration.ts';
import { RecordError, RefusedError } from '../../core/errors.ts';
import { toJson } from '../../core/json.ts';
import { option } from '../../core/options.ts';
import type { Origin } from '../../core/origin.ts';
import type { KeyReader } from '../key-order.ts';
import { type Key, keyOption } from '../key-rule.ts';
import { checkStorable } from '../user-code.ts';
import type { Upstream } from './aggregate-by.ts';
import { keyedOperator, type Pattern, type Turn } from './keyed-stage.ts';
import type { Slot } from './keyed-state.ts';
import { openKeys } from './keys.ts';
import { bytesOf, type Pile, pushMerged, spill, takePiles } from './pile.ts';

export interface BatchOptions<T> {
  name?: string;
  /** The most messages in a batch. Default 10,000. */
  size?: number;
  /** The most bytes in a batch, as a JSON array in UTF-8. */
  bytes?: number;
  /** How long a batch's first message waits for the rest. Default `1s` under `poll`, and otherwise to the end. */
  wait?: Duration;
  /** Only messages with equal keys share a batch. */
  key?: Key<T>;
}

const batchOptions = option.object({
  name: option.optional(option.name),
  size: option.optional(option.wholeNumber(1)),
  bytes: option.optional(option.wholeNumber(1)),
  wait: option.optional(option.positiveDuration),
  key: option.optional(keyOption),
});

const DEFAULT_SIZE = 10_000;
const POLLING_WAIT = 1000;

interface Limits {
  size: number;
  bytes: number | undefined;
  wait: number | undefined;
}

interface Batch extends Pile {
  /** That of its first message. */
  origin: Origin;
  count: number;
  bytes: number;
}

export function batch(options: unknown, { declared, isPolling }: Upstream): Component {
  const { name, key, size, bytes, wait } = batchOptions(options, 'batch()');
  if (!(size ?? bytes ?? wait)) throw new RefusedError('batch() needs a size, bytes or a wait');
  const limits = { size: size ?? DEFAULT_SIZE, bytes, wait: wait ?? (isPolling ? POLLING_WAIT : undefined) };
  return {
    kind: 'batch',
    name,
    definedBy: size ?? bytes ?? wait,
    holds: true,
    endsSplits: true,
    operator: (context) =>
      keyedOperator(context, async () => batcher(context, key && (await openKeys(key, declared, context)), limits)),
  };
}

function batcher({ state }: StageContext, keys: KeyReader | undefined, limits: Limits): Pattern<unknown, Batch, Batch> {
  const { size, bytes: maxBytes = Infinity, wait } = limits;

  function release(slot: Slot<Batch>, turn: Turn<Batch>): void {
    turn.release(slot.value!, bytesOf(slot.value!));
    slot.clear();
  }

  /** With the comma or bracket that follows it. */
  function weigh(message: unknown): number {
    const bytes = Buffer.byteLength(toJson(message)) + 1;
    if (bytes + 1 <= maxBytes) return bytes;
    throw new RecordError(`a batch of this message alone takes ${bytes + 1} bytes, but the most is ${maxBytes}`);
  }

  return {
    form: 'batches',
    closesOnDrain: true,
    keys,
    receive(slot, message, origin, turn) {
      checkStorable(message);
      const bytes = maxBytes === Infinity ? 0 : weigh(message);
      if (slot.value && (slot.value.bytes + bytes > maxBytes || slot.value.count >= size)) release(slot, turn);
      if (!slot.value && wait !== undefined) slot.due = turn.now + Math.ceil(wait);
      const open = (slot.value ??= { values: [], origin, count: 0, bytes: 1 });
      open.values.push(message);
      open.bytes += bytes;
      turn.output.counts.held++;
      if (++open.count === size) release(slot, turn);
    },
    expire: release,
    close: release,
    beforeSave(slots, turn) {
      for (const { value } of slots) if (value) spill(state, turn.output.ledger, value, turn.nextNumber);
    },
    async deliver(batches, output) {
      const messages = await takePiles(state, output.ledger, batches);
      for (const [index, { origin, count }] of batches.entries()) pushMerged(output, messages[index], origin, count);
    },
  };
}
