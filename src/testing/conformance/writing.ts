import type { Sink, Writer } from '../../core/channel.ts';
import { asStored, type Bench } from './check.ts';

export const FAMILY = 'conformance/0/';

/** Plays the store's part for one lane: it knows what has committed, and hands that to each new writer. */
export class Writing<T> {
  readonly lane: string;
  sequence = 0;
  readonly #bench: Bench;
  readonly #sink: Sink<T>;
  readonly #family: string;
  readonly #open = new Set<Writer<T>>();
  #receipt: unknown;

  constructor(bench: Bench, sink: Sink<T>, family: string = FAMILY) {
    this.lane = `${family}first`;
    this.#bench = bench;
    this.#sink = sink;
    this.#family = family;
    bench.atEnd(() => Promise.allSettled([...this.#open].map((writer) => this.close(writer, false))));
  }

  /** Opens a writer with a new token, unless it is given an older one. */
  async open(token?: number): Promise<Writer<T>> {
    const context = this.#bench.context();
    const writer = await this.#sink.openWriter({
      ...context,
      token: token ?? context.token,
      lane: this.lane,
      family: this.#family,
      afterTakeover: this.#open.size > 0,
      receipt: asStored(this.#receipt),
      columns: undefined,
    });
    this.#open.add(writer);
    return writer;
  }

  /** A commit that the store accepts too. */
  async commit(writer: Writer<T>, rows: T[]): Promise<void> {
    const receipt = await writer.commit([...rows], this.sequence + 1);
    this.sequence++;
    this.#receipt = asStored(receipt);
    await writer.committed?.(receipt);
    if (!writer.deliver) return;
    for await (const { refusal } of writer.deliver(receipt, 0)) if (refusal) throw refusal.error;
    this.#receipt = undefined;
  }

  /** A commit of a writer that has lost its lease. The sink may refuse it, and the store does. */
  async commitLate(writer: Writer<T> | undefined, rows: T[], sequence: number): Promise<void> {
    await Promise.resolve()
      .then(() => writer?.commit([...rows], sequence))
      .catch(() => {});
  }

  async close(writer: Writer<T>, complete: boolean): Promise<void> {
    this.#open.delete(writer);
    await writer.close(complete);
  }

  /** Closes as a job does that has written all of its input. */
  finish(writer: Writer<T>): Promise<void> {
    return this.close(writer, !this.#bench.context().polling);
  }
}
