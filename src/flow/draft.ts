import type { QueueSettings } from '../components/map-messages.ts';
import type { Queue } from '../components/queue/queue.ts';
import type { StoreSink } from '../components/results.ts';
import { pace } from '../components/throttle.ts';
import type { Sink } from '../core/channel.ts';
import type { Component } from '../core/component.ts';
import { RefusedError } from '../core/errors.ts';
import type { FlowPlan } from '../core/plan.ts';
import { show } from '../core/show.ts';
import type { Declared, End, InputHead, Outline } from './outline.ts';
import { planLanes } from './plan-lanes.ts';

/** Stages that pass messages on as they are, beside those that say so. */
const KEEP_SHAPE = new Set(['filter', 'delay', 'throttle']);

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
    const outlines = ends.map(({ draft, component }) => ({ outline: draft.#paced().#facts.outline, component }));
    return new Draft({
      ...first,
      outline: { head: { ends: outlines, start, keepsSplits }, steps: [] },
      settings: {},
      keepsShape: first.keepsShape && ends.length === 1 && keepsShape(start),
      isPolling: ends.some(({ draft }) => draft.isPolling),
      depth: keepsSplits ? first.depth : 0,
    });
  }

  /** The columns of the first source that its messages descend from, whatever has become of them since. */
  get declared(): Declared {
    return this.#facts.declared;
  }

  /** Whether any source before it has no end. */
  get isPolling(): boolean {
    return this.#facts.isPolling;
  }

  /** How many splits are open. */
  get depth(): number {
    return this.#facts.depth;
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
    return this.add(create({ ...this.#facts.settings, rate: undefined }));
  }

  addQueue({ enqueue, dequeue, settings }: Queue): Draft {
    const behind = Draft.converge([{ draft: this, component: enqueue }], dequeue, { keepsSplits: true });
    return behind.#with({ settings, isPaced: false });
  }

  finish<T, Receipt>(sink: Sink<T, Receipt> | StoreSink<T>): FlowPlan {
    if (!isSink(sink)) {
      throw new RefusedError(
        `write() needs a sink, such as jsonl(path), sql(url).table(name) or results(name), but it was given ${show(sink)}`,
      );
    }
    const { outline, declared, keepsShape: isUnchanged } = this.#paced().#facts;
    return planLanes(outline, { sink, ...(isUnchanged && declared) } as End);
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

function keepsShape(component: Component): boolean {
  return component.keepsShape ?? KEEP_SHAPE.has(component.kind);
}

function isSink(sink: unknown): boolean {
  return typeof sink === 'object' && sink !== null && ('component' in sink || 'openWriter' in sink);
}
