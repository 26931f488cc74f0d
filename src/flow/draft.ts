import type { QueueSettings } from '../components/map-messages.ts';
import type { Queue } from '../components/queue/queue.ts';
import type { StoreSink } from '../components/results.ts';
import { pace } from '../components/throttle.ts';
import type { Sink } from '../core/channel.ts';
import type { Component } from '../core/component.ts';
import { RefusedError } from '../core/errors.ts';
import type { FlowPlan, Input } from '../core/plan.ts';
import { show } from '../core/show.ts';
import { type DraftLane, planLanes } from './plan-lanes.ts';

/** Stages that pass messages on as they are. */
const KEEP_SHAPE = new Set(['filter', 'delay', 'queue', 'throttle']);

/** A flow while it is being built. It never changes, so one start can lead to several flows. */
export class Draft {
  readonly #input: Input;
  readonly #lanes: readonly DraftLane[];
  /** What the last queue sets for the stages behind it. */
  readonly #settings: QueueSettings;
  /** Whether a stage already keeps to that queue's rate. */
  readonly #isPaced: boolean;

  constructor(
    input: Input,
    lanes: readonly DraftLane[] = [{ name: 'read', components: [] }],
    settings: QueueSettings = {},
    isPaced: boolean = false,
  ) {
    this.#input = input;
    this.#lanes = lanes;
    this.#settings = settings;
    this.#isPaced = isPaced;
  }

  /** Adds a stage that uses the queue's consumers, and charges each attempt to its rate. */
  addCalling<In>(create: (settings: QueueSettings) => Component<In>): Draft {
    return new Draft(this.#input, this.#with(create(this.#settings)), this.#settings, true);
  }

  add<In, Out>(component: Component<In, Out>): Draft {
    const paced = this.#paced();
    // The rate counts the queue's messages, which end where they are split or gathered.
    const settings = component.nesting ? { ...this.#settings, rate: undefined } : this.#settings;
    return new Draft(this.#input, paced.#with(component), settings, true);
  }

  /** Adds a stage that uses the queue's consumers, but not its rate. */
  addConsuming<In, Out>(create: (settings: QueueSettings) => Component<In, Out>): Draft {
    return this.add(create({ ...this.#settings, rate: undefined }));
  }

  addQueue({ name, enqueue, dequeue, settings }: Queue): Draft {
    return new Draft(this.#input, [...this.add(enqueue).#lanes, { name, components: [dequeue] }], settings);
  }

  finish<T, Receipt>(sink: Sink<T, Receipt> | StoreSink<T>): FlowPlan {
    const input = this.#input;
    if (isStoreSink(sink))
      return { kind: 'flow', input, destination: sink.identity, lanes: planLanes(this.add(sink.component).#lanes) };
    if (typeof sink?.openWriter !== 'function') {
      throw new RefusedError(
        `write() needs a sink, such as jsonl(path), sql(url).table(name) or results(name), but it was given ${show(sink)}`,
      );
    }
    const lanes = this.#paced().#lanes;
    const keepsShape = lanes.every(({ components }) => components.every(({ kind }) => KEEP_SHAPE.has(kind)));
    const { columns, findColumns } = keepsShape ? input.source : {};
    const output = { sink: sink as Sink<unknown>, columns, findColumns };
    return { kind: 'flow', input, destination: sink.identity, lanes: planLanes(lanes, output) };
  }

  #paced(): Draft {
    const { rate } = this.#settings;
    return rate && !this.#isPaced ? this.addCalling(() => pace(rate)) : this;
  }

  #with<In, Out>(component: Component<In, Out>): DraftLane[] {
    const { name, components } = this.#lanes.at(-1)!;
    return this.#lanes.with(-1, { name, components: [...components, component as Component] });
  }
}

function isStoreSink<T>(sink: StoreSink<T> | object): sink is StoreSink<T> {
  return typeof sink === 'object' && sink !== null && 'component' in sink;
}
