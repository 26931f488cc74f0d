import type { Batch } from '../core/chunk.ts';
import { encode } from '../core/codec.ts';
import { keepable } from '../core/fault.ts';
import { getValue, keys } from '../core/keyspace.ts';
import type { Change } from './delivery.ts';
import type { RunContext } from './run-context.ts';

/** The messages whose receipt has committed, but which the sink has yet to deliver. Any may still become a dead letter. */
export class Outbox {
  readonly messages: Batch;
  /** How many of them have been delivered or refused. */
  settled: number;
  readonly #prefix: string;

  constructor({ instance }: RunContext, sink: string, messages: Batch, settled: number = 0) {
    this.messages = messages;
    this.settled = settled;
    this.#prefix = keys.stage(instance, sink);
  }

  static async load(run: RunContext, sink: string): Promise<Outbox | undefined> {
    const prefix = keys.stage(run.instance, sink);
    const messages = await getValue<Batch>(run.store.state, `${prefix}outbox`);
    return messages && new Outbox(run, sink, messages, await getValue<number>(run.store.state, `${prefix}settled`));
  }

  get isEmpty(): boolean {
    return this.settled >= this.messages.values.length;
  }

  fill(): Change {
    const { values, origins } = this.messages;
    return [`${this.#prefix}outbox`, encode({ values: values.map(keepable), origins })];
  }

  settle(count: number): Change[] {
    this.settled += count;
    if (!this.isEmpty) return [[`${this.#prefix}settled`, encode(this.settled)]];
    return ['outbox', 'settled'].map((name) => [this.#prefix + name, undefined]);
  }
}
