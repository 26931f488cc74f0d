import type { Queue } from '../components/queue/queue.ts';
import type { StoreSink } from '../components/results.ts';
import type { Sink, Source } from '../core/channel.ts';
import type { Component } from '../core/component.ts';
import type { Input } from '../core/plan.ts';
import type { Retry } from '../core/retry.ts';

/** A flow as the builder's calls have described it, before its stages have ids and lanes. */
export interface Outline {
  readonly head: InputHead | BranchHead | Junction;
  readonly steps: readonly (Component | Fork)[];
  /** See `FlowPlan`. */
  readonly discards?: readonly string[];
}

export interface InputHead extends Omit<Input, 'id'> {
  readonly name?: string | undefined;
}

/** Where a branch takes over from its fan-out. */
export interface BranchHead {
  /** Tells it from the other branches. */
  readonly token: symbol;
  readonly queue: Queue;
}

/** One stage that ends some lanes and starts another. */
export interface Junction {
  readonly ends: readonly { outline: Outline; component: Component }[];
  readonly start: Component;
  readonly keepsSplits: boolean;
}

export interface Fork {
  readonly component: Component;
  readonly branches: readonly Branch[];
  /** Whether its branches start with no open splits. */
  readonly endsSplits?: boolean;
  /** Starts the lane in which the flow goes on, if branches lead back into it. */
  readonly rejoin?: Component | undefined;
}

export interface Branch {
  readonly label: string | undefined;
  readonly head: BranchHead;
  readonly outline: Outline;
  /** Its sink, or the component by which it leads back into the flow. A branch that ends in a fan-out has neither. */
  readonly end?: End | undefined;
  readonly rejoin?: Component | undefined;
}

export interface End extends Declared {
  readonly sink: Sink<unknown> | StoreSink<never>;
  readonly retry?: Retry | undefined;
}

/** What `write` returns inside a branch, where the user's code sees a plan. */
export class EndedBranch {
  readonly kind = 'branch';
  readonly outline: Outline;
  readonly end: End | undefined;

  constructor(outline: Outline, end: End | undefined) {
    this.outline = outline;
    this.end = end;
  }
}

export type Declared = Pick<Source<unknown>, 'columns' | 'findColumns'>;

/** The outline, and all that lead to it or branch from it. */
export function outlinesIn(outline: Outline): Outline[] {
  const { head, steps } = outline;
  const inner = [
    ...('ends' in head ? head.ends : []),
    ...steps.flatMap((step) => ('branches' in step ? step.branches : [])),
  ];
  return [outline, ...inner.flatMap((part) => outlinesIn(part.outline))];
}

export function branchHeadsIn(outline: Outline): BranchHead[] {
  return outlinesIn(outline).flatMap(({ head }) => ('token' in head ? head : []));
}

export function discardsIn(outline: Outline): string[] {
  return outlinesIn(outline).flatMap(({ discards = [] }) => discards);
}
