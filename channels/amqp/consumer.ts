import type { ConsumeMessage } from 'amqplib';
import { ANSWER_WITHIN, answered, SilentQueueError } from './answered.ts';
import type { Link } from './link.ts';
import { MAX_PREFETCH } from './options.ts';

/** Until it is known how large messages are, and how many the flow takes. */
const FIRST_PREFETCH = 8;

const MAX_BYTES = 32 * 1024 * 1024;
const PAGE_BYTES = 4 * 1024 * 1024;

/** More than `count` messages that have waited here for `time` could be with another consumer. */
const HOARD = { count: 16, time: 2000 };

/** The broker is asked whether the queue is empty once nothing has come for this long. Asking holds deliveries up. */
const QUIET = { nearEnd: 25, inBacklog: 500 };

/** The broker drops a silent connection within three heartbeats, which are a minute apart by default. */
const GHOST_LIFE = 180_000;

/**
 * Takes messages from a queue, with a prefetch that follows the lane's credits. The lane asks only when it has credit, so
 * the prefetch grows when it asks and the broker may send nothing, and shrinks when messages lie here unasked for.
 *
 * A quorum queue fixes the prefetch for the life of a consumer, so a new consumer takes the old one's place. That is done
 * when the old one is full, and so has no delivery under way that could be overtaken.
 */
export class Consumer {
  readonly #link: Link;
  readonly #queue: string;
  readonly #timer: NodeJS.Timeout;
  readonly #waiting: ConsumeMessage[] = [];
  #waitingBytes = 0;
  /** When nothing last waited. */
  #emptyAt = 0;
  /** Of recent messages. */
  #meanBytes = 0;
  #tag: string | undefined;
  #prefetch = 0;
  /** Delivery tags, which count up from 1: the last that has come, was acknowledged, and came before this consumer. */
  #delivered = 0;
  #acknowledged = 0;
  #before = 0;
  /** The delivery at which the queue's known backlog ends. */
  #backlogEnd = 0;
  /** Since when the queue has given no true count. */
  #silentSince: number | undefined;
  /** Until when another consumer may be an earlier reader's, whose messages will come back. */
  #hauntedUntil = 0;
  #resizing: Promise<void> | undefined;
  #wake: (() => void) | undefined;

  private constructor(link: Link, queue: string) {
    this.#link = link;
    this.#queue = queue;
    this.#timer = setInterval(() => this.#stopHoarding(), HOARD.time / 2).unref();
    link.lost.addEventListener('abort', () => {
      clearInterval(this.#timer);
      this.#wake?.();
    });
  }

  static async start(link: Link, queue: string): Promise<Consumer> {
    const consumer = new Consumer(link, queue);
    await answered(queue, consumer.#subscribe(FIRST_PREFETCH));
    return consumer;
  }

  /**
   * For a reader that follows another, before its first `take`. The broker may not know yet that the other has gone, so the
   * queue doesn't count as empty while it has more consumers than this, for as long as that can be. Tells whether it has.
   */
  async allowForGhost(): Promise<boolean> {
    this.#hauntedUntil = performance.now() + GHOST_LIFE;
    await this.#backlog();
    return this.#isHaunted;
  }

  /** Gives none once the queue is empty. With `patience`, it gives none when nothing has come for that long. */
  async take(max: number, patience: number | undefined): Promise<ConsumeMessage[]> {
    while (this.#waiting.length === 0) {
      this.#link.lost.throwIfAborted();
      if (this.#resizing) await this.#resizing;
      else if (this.#isFull) await this.#resize(Math.max(2 * this.#prefetch, max));
      else if (await this.#hearsWithin(patience ?? this.#quiet)) continue;
      else if (patience === undefined ? await this.#isEmpty() : (await this.#backlog()) !== undefined) break;
    }
    this.#link.lost.throwIfAborted();
    const waiting = this.#waiting;
    let [count, bytes] = [0, 0];
    while (count < Math.min(max, waiting.length) && bytes < PAGE_BYTES) bytes += waiting[count++]!.content.length;
    this.#waitingBytes -= bytes;
    return waiting.splice(0, count);
  }

  /** Acknowledges all up to this delivery. */
  async acknowledge(deliveryTag: number): Promise<void> {
    // It would let the broker send more to the consumer that is being replaced.
    while (this.#resizing) await this.#resizing;
    if (deliveryTag <= this.#acknowledged) return;
    this.#acknowledged = deliveryTag;
    await this.#link.use((channel) => channel.ack({ fields: { deliveryTag } } as ConsumeMessage, true));
  }

  get #quiet(): number {
    return this.#delivered < this.#backlogEnd || this.#isHaunted ? QUIET.inBacklog : QUIET.nearEnd;
  }

  get #isHaunted(): boolean {
    return performance.now() < this.#hauntedUntil;
  }

  get #isFull(): boolean {
    return this.#delivered - Math.max(this.#before, this.#acknowledged) >= this.#prefetch;
  }

  #receive(message: ConsumeMessage): void {
    const { length } = message.content;
    if (this.#waiting.push(message) === 1) this.#emptyAt = performance.now();
    this.#delivered = message.fields.deliveryTag;
    this.#silentSince = undefined;
    this.#waitingBytes += length;
    this.#meanBytes += (length - this.#meanBytes) / Math.min(this.#delivered, 32);
    // Messages have become larger, and memory can't wait for the consumer to be full.
    if (this.#waitingBytes > 2 * MAX_BYTES) this.#shrink();
    this.#wake?.();
  }

  #stopHoarding(): void {
    const isStale = performance.now() - this.#emptyAt > HOARD.time;
    if (isStale && this.#waiting.length > HOARD.count && this.#isFull) this.#shrink();
  }

  /** A failure is the link's, which the next call reports. */
  #shrink(): void {
    if (this.#prefetch > 1 && !this.#resizing) this.#resize(1).catch(() => {});
  }

  #resize(wanted: number): Promise<void> {
    const prefetch = Math.max(1, Math.floor(Math.min(wanted, MAX_PREFETCH, MAX_BYTES / this.#meanBytes)));
    this.#resizing = this.#link
      .use(() => answered(this.#queue, this.#subscribe(prefetch)))
      .finally(() => (this.#resizing = undefined));
    return this.#resizing;
  }

  /** The new consumer comes first, since an auto-delete queue goes with its last. */
  async #subscribe(prefetch: number): Promise<void> {
    const old = this.#tag;
    await this.#link.channel.prefetch(prefetch);
    [this.#prefetch, this.#before] = [prefetch, this.#delivered];
    this.#tag = await this.#consume();
    if (old === undefined) return;
    await this.#link.channel.cancel(old);
    // In RabbitMQ 3.10, a classic queue's next single active consumer gets nothing until one more consumer comes.
    const isIdle = (): boolean => this.#delivered === this.#before;
    if (isIdle() && (await this.#backlog()) && isIdle()) await this.#link.channel.cancel(await this.#consume());
  }

  #consume(): Promise<string> {
    return this.#link.consume(this.#queue, (message) => this.#receive(message));
  }

  /** The broker's answer can overtake deliveries that have left the queue, so it is asked twice. */
  async #isEmpty(): Promise<boolean> {
    if ((await this.#backlog()) !== 0 || this.#isHaunted) return false;
    return !(await this.#hearsWithin(QUIET.nearEnd)) && (await this.#backlog()) === 0;
  }

  /** A quorum queue that takes more than 250 ms to count is reported to have no messages, and no consumers either. */
  async #backlog(): Promise<number | undefined> {
    const { messageCount, consumerCount } = await this.#link.use((channel) => channel.checkQueue(this.#queue));
    if (consumerCount === 0) {
      this.#silentSince ??= performance.now();
      if (performance.now() - this.#silentSince >= ANSWER_WITHIN) throw new SilentQueueError(this.#queue);
      return undefined;
    }
    this.#silentSince = undefined;
    if (consumerCount === 1) this.#hauntedUntil = 0;
    this.#backlogEnd = this.#delivered + messageCount;
    return messageCount;
  }

  #hearsWithin(time: number): Promise<boolean> {
    if (this.#waiting.length > 0) return Promise.resolve(true);
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, time, false);
      this.#wake = () => {
        this.#wake = undefined;
        clearTimeout(timer);
        resolve(true);
      };
    });
  }
}
