import type { Message } from 'amqplib';
import { type ChannelContext, FatalError, OutageError, RecordError, type Settled } from 'millrace';
import { abortable, formatDuration, messageOf } from 'millrace/kit';
import { ANSWER_WITHIN } from './answered.ts';
import { CONTENT_TYPES } from './body.ts';
import type { Link } from './link.ts';
import type { BodyFormat } from './options.ts';
import type { Outbox } from './stored.ts';

interface Destination {
  identity: string;
  exchange: string;
  format: BodyFormat;
  /** The broker tells its largest message only by closing the channel over a larger one, so this outlives the link. */
  limits: { bytes: number };
}

/** For a message: true if the broker has it, or else why it is a bad record. Undefined if that isn't known. */
type Fate = true | RecordError | undefined;

/** Publishes persistent, mandatory messages, and waits for their confirms. */
export class Publisher {
  readonly #link: Link;
  readonly #context: ChannelContext;
  readonly #destination: Destination;
  /** How many messages have come back under each routing key and id, and have yet to be confirmed. */
  readonly #returned = new Map<string, number>();

  constructor(link: Link, context: ChannelContext, destination: Destination) {
    this.#link = link;
    this.#context = context;
    this.#destination = destination;
    link.channel.on('return', ({ fields, properties }: Message) => {
      const name = `${fields.routingKey}\n${properties.messageId}`;
      this.#returned.set(name, (this.#returned.get(name) ?? 0) + 1);
    });
    link.lost.addEventListener('abort', () => {
      const [, bytes] = /larger than (?:configured )?max size (\d+)/.exec(messageOf(link.lost.reason)) ?? [];
      if (bytes) destination.limits.bytes = Number(bytes);
    });
  }

  async *publish(outbox: Outbox, from: number): AsyncGenerator<Settled> {
    const fates = Array.from<Fate>({ length: outbox.bodies.length - from });
    const failure = await this.#whileStalled(this.#link.use(() => this.#send(outbox, from, fates))).catch(
      (error: unknown) => error,
    );
    let count = 0;
    for (const fate of fates) {
      if (fate === undefined) break;
      if (fate === true) {
        count++;
        continue;
      }
      if (count > 0) yield { count };
      count = 0;
      yield { count: 1, refusal: { error: fate } };
    }
    if (count > 0) yield { count };
    if (!fates.includes(undefined)) return;
    const { identity } = this.#destination;
    throw failure ?? this.#link.lost.reason ?? new OutageError(`${identity} has turned a message away. It may be full`);
  }

  /** Resolves when the broker has answered for each message. */
  #send({ id, bodies, routingKeys, ids, headers }: Outbox, from: number, fates: Fate[]): Promise<void> {
    const { exchange, format, limits } = this.#destination;
    const contentType = CONTENT_TYPES[format];
    return new Promise((resolve) => {
      let left = fates.length;
      const settle = (index: number, fate: Fate): void => {
        fates[index - from] = fate;
        if (--left === 0) resolve();
      };
      for (let index = from; index < bodies.length; index++) {
        const content = Buffer.from(bodies[index]!);
        if (content.length > limits.bytes) {
          settle(index, new RecordError(`it has ${content.length} bytes, and the broker takes ${limits.bytes}`));
          continue;
        }
        const routingKey = typeof routingKeys === 'string' ? routingKeys : routingKeys[index]!;
        const messageId = ids?.[index] ?? `${id}.${index}`;
        const options = { messageId, contentType, headers: headers?.[index], persistent: true, mandatory: true };
        this.#link.channel.publish(exchange, routingKey, content, options, (error) =>
          settle(index, error ? undefined : this.#fateOf(routingKey, messageId)),
        );
      }
    });
  }

  /** The broker returns an unroutable message, and then confirms it. */
  #fateOf(routingKey: string, messageId: string): Fate {
    if (this.#returned.size === 0) return true;
    const name = `${routingKey}\n${messageId}`;
    const count = this.#returned.get(name);
    if (count === undefined) return true;
    if (count > 1) this.#returned.set(name, count - 1);
    else this.#returned.delete(name);
    // A queue that has gone is no fault of the message's. The next writer looks for it.
    if (this.#destination.exchange === '') return undefined;
    return new RecordError(`it is unroutable: no queue of ${this.#destination.identity} takes the key '${routingKey}'`);
  }

  /**
   * A broker that is short of memory or disk stops reading, and a queue with no leader keeps messages until it has one. A new
   * connection would only publish them again.
   */
  async #whileStalled(confirms: Promise<void>): Promise<void> {
    const link = this.#link;
    const { log, shared, signal, waits } = this.#context;
    const { clock, outageLimit = Infinity } = shared;
    if (link.blockedBy === undefined && (await this.#isPrompt(confirms))) return;

    const why = link.blockedBy
      ? `the broker is ${link.blockedBy}`
      : `its confirms have not come in ${formatDuration(ANSWER_WITHIN)}. A queue may have no leader`;
    const reason = `${this.#destination.identity} takes no messages for now: ${why}`;
    const text = `waiting out an outage: ${reason}`;
    log.warn(text);
    const limit = new AbortController();
    const giveUp = (): void =>
      limit.abort(
        new FatalError(
          `${reason}. That has lasted ${formatDuration(outageLimit)}, the job's outageLimit. Run again to resume`,
        ),
      );
    const cancel = outageLimit === Infinity ? undefined : clock.setTimer(outageLimit, giveUp);
    const wait = abortable(abortable(confirms, signal), limit.signal).finally(cancel);
    await (waits?.troubled({ kind: 'outage', text, since: clock.now() }, wait) ?? wait);
  }

  /** False as soon as the broker blocks the link, or the confirms are late. */
  #isPrompt(confirms: Promise<void>): Promise<boolean> {
    let timer: NodeJS.Timeout;
    const stalled = new Promise<boolean>((resolve) => {
      this.#link.onBlock = () => resolve(false);
      timer = setTimeout(resolve, ANSWER_WITHIN, false);
    });
    const outcome = Promise.race([confirms.then(() => true), stalled]);
    return abortable(outcome, this.#context.signal).finally(() => clearTimeout(timer));
  }
}
