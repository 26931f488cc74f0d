import type { QueueSettings } from '../components/map-messages.ts';
import type { Queue } from '../components/queue/queue.ts';
import { isSink, type StoreSink } from '../components/results.ts';
import { pace } from '../components/throttle.ts';
import type { Sink } from '../core/channel.ts';
import { type Component, keepsShape } from '../core/component.ts';
import { RefusedError } from '../core/errors.ts';
import { option } from '../core/options.ts';
import type { FlowPlan } from '../core/plan.ts';
import { retryOption, type RetryOptions } from '../core/retry.ts';
import { show } from '../core/show.ts';
import {
  type BranchHead,
  type Declared,
  type End,
  EndedBranch,
  type Fork,
  type InputHead,
  type Outline,
} from './outline.ts';
import { planLanes } from './plan-lanes.ts';

export interface WriteOptions {
  /** Tries a commit again when the sink fails it or refuses rows. An outage is waited out without this. */
  retry?: RetryOptions;
}

const writeOptions = option.object({ retry: retryOption });

interface Facts {
  readonly outline: Outline;
  /** What the last queue sets for the stages behind it. */
  readonly settings: QueueSettings;
  /** Whether a stage already keeps to that queue's rate. */
  readonly isPaced: boolean;
  readonly declared: Declared;
  /** Whether its messages are still the source's records. */
  readonly keepsShape: boolean;
  readonly isPolling: boolean;
  readonly depth: number;
  /** Whether it starts at a fan-out, so that only the flow around it can be planned. */
  readonly isInBranch: boolean;
}

/** A flow while it is being built. It never changes, so one start can lead to several flows. */
export class Draft {
  readonly #facts: Facts;

  private constructor(facts: Facts) {
    this.#facts = facts;
  }

  static reading(input: InputHead): Draft {
    const { columns, findColumns } = input.source;
    return new Draft({
      outline: { head: input, steps: [] },
      settings: {},
      isPaced: false,
      declared: { columns, ...(findColumns && { findColumns }) },
      keepsShape: true,
      isPolling: input.polling !== undefined,
      depth: 0,
      isInBranch: false,
    });
  }

  /**
   * Ends each draft's lane in its component, and begins a lane that `start` fills. All are one stage, with one state.
   * Open splits end there, unless there is one draft and it `keepsSplits`.
   */
  static converge(
    ends: readonly { draft: Draft; component: Component }[],
    start: Component,
    { keepsSplits = false }: { keepsSplits?: boolean } = {},
  ): Draft {
    const first = ends[0]!.draft.#facts;
    const outlines = ends.map(({ draft, component }) => ({ outline: draft.outline, component }));
    return new Draft({
      ...first,
      outline: { head: { ends: outlines, start, keepsSplits }, steps: [] },
      settings: {},
      keepsShape: first.keepsShape && ends.length === 1 && keepsShape(start),
      isPolling: ends.some(({ draft }) => draft.isPolling),
      isInBranch: ends.some(({ draft }) => draft.isInBranch),
      depth: keepsSplits ? first.depth : 0,
    });
  }

  /** The columns of the first source that its messages descend from, whatever has become of them since. */
  get declared(): Declared & { isReshaped: boolean } {
    return { ...this.#facts.declared, isReshaped: !this.#facts.keepsShape };
  }

  /** Whether any source before it has no end. */
  get isPolling(): boolean {
    return this.#facts.isPolling;
  }

  /** How many splits are open. */
  get depth(): number {
    return this.#facts.depth;
  }

  get isInBranch(): boolean {
    return this.#facts.isInBranch;
  }

  /** What the last queue sets for a stage that uses its consumers, but not its rate. */
  get consumers(): QueueSettings {
    return { ...this.#facts.settings, rate: undefined };
  }

  /** Complete as it is: if no stage keeps to the last queue's rate, one is added. */
  get outline(): Outline {
    return this.#paced().#facts.outline;
  }

  /** Adds a stage that uses the queue's consumers, and charges each attempt to its rate. */
  addCalling<In>(create: (settings: QueueSettings) => Component<In>): Draft {
    return this.#then(create(this.#facts.settings) as Component);
  }

  add<In, Out>(component: Component<In, Out>): Draft {
    const { settings } = this.#facts;
    const added = this.#paced().#then(component as Component);
    // The rate counts the queue's messages, which end where they are split or gathered.
    return component.nesting ? added.#with({ settings: { ...settings, rate: undefined } }) : added;
  }

  /** Adds a stage that uses the queue's consumers, but not its rate. */
  addConsuming<In, Out>(create: (settings: QueueSettings) => Component<In, Out>): Draft {
    return this.add(create(this.consumers));
  }

  addQueue(queue: Queue): Draft {
    const { enqueue, dequeue, settings } = queue;
    const { outline } = this.#facts;
    const { head, steps } = outline;
    // A branch that begins with a queue needs no other.
    const behind =
      'token' in head && steps.length === 0 && head.queue.dequeue.name === undefined
        ? this.#with({ outline: { ...outline, head: { ...head, queue } } })
        : Draft.converge([{ draft: this, component: enqueue }], dequeue, { keepsSplits: true });
    return behind.#with({ settings, isPaced: false });
  }

  /** The start of a branch that gets this draft's messages. */
  branch(head: BranchHead): Draft {
    return this.#with({ outline: { head, steps: [] }, settings: {}, isInBranch: true });
  }

  /** The same, for a branch that gets messages of another kind, outside all splits. */
  ofOtherMessages(): Draft {
    return this.#with({ declared: {}, keepsShape: false, depth: 0 });
  }

  /** `returning` are the branches that lead back into the flow. */
  addFork(fork: Fork, returning: readonly Draft[] = []): Draft {
    const { outline } = this;
    return this.#with({
      outline: { ...outline, steps: [...outline.steps, fork] },
      isPaced: true,
      ...(fork.rejoin && { settings: {} }),
      keepsShape: [this, ...returning].every((draft) => draft.#facts.keepsShape),
      isPolling: [this, ...returning].some((draft) => draft.isPolling),
    });
  }

  discarding(id: string): Draft {
    const { outline } = this.#facts;
    const discards = [...(outline.discards ?? []), option.text(id, 'the first argument of discardState()')];
    return this.#with({ outline: { ...outline, discards } });
  }

  finish<T, Receipt>(sink: Sink<T, Receipt> | StoreSink<T>, options?: WriteOptions): FlowPlan {
    if (!isSink(sink)) {
      throw new RefusedError(
        `write() needs a sink, such as jsonl(path), sql(url).table(name) or results(name), but it was given ${show(sink)}`,
      );
    }
    const { declared, keepsShape: isUnchanged } = this.#facts;
    return this.#plan({ sink, ...writeOptions(options, 'write()'), ...(isUnchanged && declared) } as End);
  }

  /** Ends a draft whose last fan-out passes nothing on. */
  finishInBranches(): FlowPlan {
    return this.#plan(undefined);
  }

  #plan(end: End | undefined): FlowPlan {
    return this.isInBranch ? (new EndedBranch(this.outline, end) as unknown as FlowPlan) : planLanes(this.outline, end);
  }

  #paced(): Draft {
    const { settings, isPaced } = this.#facts;
    return settings.rate && !isPaced ? this.#then(pace(settings.rate)) : this;
  }

  #then(component: Component): Draft {
    const { outline, depth, keepsShape: wasUnchanged } = this.#facts;
    return this.#with({
      outline: { ...outline, steps: [...outline.steps, component] },
      isPaced: true,
      keepsShape: wasUnchanged && keepsShape(component),
      depth: (component.endsSplits ? 0 : depth) + (component.nesting ?? 0),
    });
  }

  #with(facts: Partial<Facts>): Draft {
    return new Draft({ ...this.#facts, ...facts });
  }
}
