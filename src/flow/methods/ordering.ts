import type { SortKey } from '../../components/key-order.ts';
import { join, type Joined, type JoinOptions, type JoinType } from '../../components/ordered/join.ts';
import { type Match, match, type MatchOptions } from '../../components/ordered/match/match.ts';
import { ordered, type OrderedPattern } from '../../components/ordered/ordered.ts';
import type { OrderedOptions } from '../../components/ordered/sizes.ts';
import { merge, sort } from '../../components/ordered/sort.ts';
import { Draft } from '../draft.ts';
import type { Flow } from '../flow.ts';
import type { FlowBase } from './base.ts';
import { Holding } from './holding.ts';

type Other<T> = FlowBase<T, unknown[]>;

export class Ordering<T, Open extends unknown[]> extends Holding<T, Open> {
  /** Gives all messages in the order of a key, once the input has ended. Equal ones keep their order. */
  sort(by: SortKey<T>, options?: OrderedOptions): Flow<T> {
    return this.#scan(sort(by, options), []);
  }

  /** Gives the messages of this flow and others as one flow, in the order of a key. */
  merge<U>(others: Other<U> | readonly Other<U>[], by: SortKey<T | NoInfer<U>>, options?: OrderedOptions): Flow<T | U> {
    return this.#scan(merge([this, others].flat().length, by, options), [others].flat());
  }

  /** Gives `{ left, right }` for each two messages, of this flow and the other, whose keys are equal. */
  join<Right, Type extends JoinType = 'inner'>(
    right: Other<Right>,
    options: JoinOptions<T, NoInfer<Right>, Type>,
  ): Flow<Joined<T, Right, Type>> {
    return this.#scan(join(options), [right]);
  }

  /** Pairs the messages of this flow and the other, each at most once, and says what became of each. */
  match<Right>(right: Other<Right>, options: MatchOptions<T, NoInfer<Right>>): Flow<Match<T, Right>> {
    return this.#scan(match(options), [right]);
  }

  #scan<Out>(pattern: OrderedPattern, others: readonly unknown[]): Flow<Out> {
    const drafts = [this.draft, ...others.map((other) => this.draftOf(other, `the other input of ${pattern.kind}()`))];
    const { ends, start } = ordered(pattern, drafts);
    return this.next(
      Draft.converge(
        drafts.map((draft, index) => ({ draft, component: ends[index]! })),
        start,
      ),
    );
  }
}
