import { HELD, type StageState } from '../../core/component.ts';
import { option } from '../../core/options.ts';
import { derive } from '../../core/origin.ts';
import { KeyReader } from '../key-order.ts';
import { Entry, markOf } from './entry.ts';
import type { Merger } from './merger.ts';
import type { OrderedPattern } from './ordered.ts';
import { type On, onOption, SIDES } from './sides.ts';
import { type OrderedOptions, orderedOptions, type Sizes } from './sizes.ts';
import type { OpenKey } from './sorted-input.ts';
import type { Combiner } from './sorted-scan.ts';
import { Spill, type SpillState } from './spill.ts';
import type { Turn } from './turn.ts';

export type JoinType = 'inner' | 'left' | 'right' | 'full';

export interface JoinOptions<Left, Right, Type extends JoinType = JoinType> extends OrderedOptions {
  on: On<Left, Right>;
  /** Which messages are kept though they have no partner, as in SQL. Default `inner`: none. */
  type?: Type;
}

export type Joined<Left, Right, Type extends JoinType = 'inner'> = Type extends 'inner'
  ? { left: Left; right: Right }
  : Type extends 'left'
    ? { left: Left; right: Right | null }
    : Type extends 'right'
      ? { left: Left | null; right: Right }
      : { left: Left; right: Right } | { left: Left; right: null } | { left: null; right: Right };

const joinOptions = option.object({
  on: onOption,
  type: option.withDefault(option.oneOf('inner', 'left', 'right', 'full'), 'inner'),
  ...orderedOptions,
});

const PROGRESS = `${HELD}join`;

interface Progress {
  rights: SpillState;
  /** The next of them to be given out. */
  next: number;
  isMatched: boolean;
}

export function join(options: unknown): OrderedPattern {
  const { on, type, ...common } = joinOptions(options, 'join()');
  const keys = SIDES.map((side): OpenKey => (columns, types) => {
    const reader = new KeyReader(on[side], 'pairs', columns, types);
    return (message) => reader.encode(message) + markOf(side, reader.hadNull);
  });
  return {
    kind: 'join',
    ...common,
    key: on.left,
    otherKey: on.right,
    keys,
    rule: type,
    combine: async (state, sizes) => new Joiner(state, sizes, type, (await state.get<Progress>([PROGRESS]))[0]),
  };
}

/** Gathers a key's right messages, which come first, and pairs each left one with them all. */
class Joiner implements Combiner {
  readonly #state: StageState;
  readonly #type: JoinType;
  readonly #rights: Spill;
  #next: number;
  #isMatched: boolean;

  constructor(state: StageState, sizes: Sizes, type: JoinType, progress: Progress | undefined) {
    this.#state = state;
    this.#type = type;
    this.#rights = new Spill(state, 'rights', sizes, progress?.rights);
    this.#next = progress?.next ?? 0;
    this.#isMatched = progress?.isMatched ?? false;
  }

  async fill(lines: Merger, turn: Turn): Promise<boolean> {
    const rights = this.#rights;
    while (!turn.isOver) {
      const entry = lines.line === undefined ? undefined : new Entry(lines.line);
      const key = rights.last?.key;
      if (key !== undefined && key !== entry?.key) {
        const isPending = !this.#isMatched && this.#keeps('right') && this.#next < rights.size;
        if (isPending) this.#giveAlone(rights.at(this.#next++) ?? (await rights.load(this.#next - 1)), turn);
        else this.#closeKey(turn);
        continue;
      }
      if (!entry) {
        this.#state.delete(turn.ledger, PROGRESS);
        return true;
      }
      if (entry.side === 'right' && !entry.hasNull) {
        rights.add(entry, turn.ledger);
        turn.spend(entry.line);
      } else if (key === undefined) {
        this.#giveAlone(entry, turn);
      } else {
        this.#givePair(entry, rights.at(this.#next) ?? (await rights.load(this.#next)), turn);
        if (this.#next > 0) continue;
      }
      const loading = lines.next(turn.ledger);
      if (loading) await loading;
    }
    const progress: Progress = { rights: rights.state, next: this.#next, isMatched: this.#isMatched };
    this.#state.set(turn.ledger, PROGRESS, progress);
    return false;
  }

  #givePair(left: Entry, right: Entry, turn: Turn): void {
    const { origin, value } = turn.unpack(left.line);
    const index = this.#next;
    this.#next = (index + 1) % this.#rights.size;
    this.#isMatched = true;
    const pair = { left: value, right: turn.unpack(right.line).value };
    turn.create(pair, index === 0 ? origin : derive(origin, index), this.#next === 0 ? 1 : 0);
    turn.spend(left.line);
    turn.spend(right.line);
  }

  #giveAlone({ line, side }: Entry, turn: Turn): void {
    turn.spend(line);
    if (!this.#keeps(side)) return turn.settle('filtered', 1);
    const { origin, value } = turn.unpack(line);
    turn.create(side === 'left' ? { left: value, right: null } : { left: null, right: value }, origin, 1);
  }

  #closeKey(turn: Turn): void {
    turn.settle(this.#isMatched ? 'merged' : 'filtered', this.#rights.size - this.#next);
    this.#rights.clear(turn.ledger);
    this.#next = 0;
    this.#isMatched = false;
  }

  #keeps(side: JoinType): boolean {
    return this.#type === side || this.#type === 'full';
  }
}
