import type { Component, StageContext, StageState } from '../../core/component.ts';
import { RefusedError } from '../../core/errors.ts';
import { inOrder } from '../../core/in-order.ts';
import type { Declared } from '../key-columns.ts';
import type { KeyRule } from '../key-rule.ts';
import { InputLink } from './input-link.ts';
import { LineUnpacker } from './line-format.ts';
import { type Sizes, sizesFor } from './sizes.ts';
import { inputKey, type InputState, type OpenKey, SortedInput } from './sorted-input.ts';
import { type Combiner, MERGES, SortedScan } from './sorted-scan.ts';
import { Turn } from './turn.ts';

/** What a pattern must know of a flow that feeds it. */
export interface Feed {
  readonly declared: Declared;
  readonly isPolling: boolean;
}

/** A pattern that sorts all messages of its inputs by key, and makes its output in one scan over them. */
export interface OrderedPattern {
  readonly kind: string;
  readonly name: string | undefined;
  /** The first input's, by which a changed flow tells the stage from others of its kind. */
  readonly key: KeyRule;
  /** The second input's, if that has its own. */
  readonly otherKey?: KeyRule;
  readonly memory: number;
  /** One for each input. */
  readonly keys: readonly OpenKey[];
  /** The options that must not change while it holds messages, as text. */
  readonly rule?: string;
  /** Whether messages leave as they came. */
  readonly keepsShape?: boolean;
  combine(state: StageState, sizes: Sizes): Combiner | Promise<Combiner>;
}

/** The last stage of each input's lane, and the first of the lane that they feed. They share one id. */
export function ordered(pattern: OrderedPattern, feeds: readonly Feed[]): { ends: Component[]; start: Component } {
  const { kind, name, keys, rule = '', keepsShape = false } = pattern;
  if (feeds.some(({ isPolling }) => isPolling))
    throw new RefusedError(
      `${kind}() needs all of its input before it can give anything, and a flow that starts with poll() never ends. Start it with read()`,
    );
  const link = new InputLink(feeds.length);
  const sizes = sizesFor(pattern.memory);
  const ends = feeds.map(({ declared }, index): Component => ({
    kind,
    name,
    holds: true,
    key: (index > 0 && pattern.otherKey) || pattern.key,
    latecomers: { fate: kind === 'sort' || kind === 'merge' ? 'apart' : 'unpaired', seal: MERGES },
    operator(context) {
      let input: SortedInput | undefined;
      return inOrder(context, async (chunk) => {
        input ??= await SortedInput.open(context, { index, declared, openKey: keys[index]!, rule, sizes, link });
        if (chunk.ledger.ending) chunk.ledger.onCommit.push(() => link.end(index));
        return input.store(chunk);
      });
    },
  }));
  const definedBy = pattern.key.parts.map(({ field }) => String(field)).join();
  const operator: Component['operator'] = (context) => giveOut(context, pattern, sizes, link);
  return { ends, start: { kind, name, holds: true, keepsShape, definedBy, operator } };
}

function giveOut(
  context: StageContext,
  pattern: OrderedPattern,
  sizes: Sizes,
  link: InputLink,
): ReturnType<Component['operator']> {
  const { state } = context;
  const unpacker = new LineUnpacker();
  let scan: SortedScan | undefined;
  let isDone = false;
  const inputKeys = pattern.keys.map((_, index) => inputKey(index));

  async function open(): Promise<SortedScan> {
    for (const [index, input] of (await state.get<InputState>(inputKeys)).entries())
      unpacker.add(index, input?.layouts ?? []);
    return new SortedScan(state, sizes, await pattern.combine(state, sizes));
  }

  link.onEnded = () => context.wakeAt(0);
  return inOrder(context, async ({ ledger }) => {
    const turn = new Turn(context, ledger, sizes.turn, unpacker);
    if (link.hasEnded && !isDone) {
      if (!context.isHeldBack()) {
        scan ??= await open();
        isDone = await scan.fill(turn);
      }
      if (isDone) for (const key of inputKeys) state.delete(ledger, key);
      else context.wakeAt(0);
    }
    ledger.ending = isDone ? 'complete' : undefined;
    return turn.close();
  });
}
