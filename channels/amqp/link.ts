import { setMaxListeners } from 'node:events';
import { hostname } from 'node:os';
import type { ChannelModel, ConfirmChannel, ConsumeMessage, Options } from 'amqplib';
import { FatalError, OutageError } from 'millrace';
import { abortable, codeOf, kindOf, loadDriver, messageOf } from 'millrace/kit';
import type { BrokerAddress } from './address.ts';

const CONNECT_WITHIN = 10_000;

/** A broker that has gone silent must not hold up a stop. */
const CLOSE_WITHIN = 2000;

/** One connection with one channel. It never reconnects: delivery tags and confirms die with it, so its user starts anew. */
export class Link {
  readonly channel: ConfirmChannel;
  /** Why the broker takes no messages for now, such as `low on memory`. */
  blockedBy: string | undefined;
  /** Called when `blockedBy` has changed. */
  onBlock: (() => void) | undefined;
  readonly #name: string;
  readonly #connection: ChannelModel;
  readonly #socket: AbortController;
  readonly #lost = new AbortController();
  #closing: Promise<void> | undefined;

  private constructor(name: string, connection: ChannelModel, channel: ConfirmChannel, socket: AbortController) {
    this.channel = channel;
    this.#name = name;
    this.#connection = connection;
    this.#socket = socket;
    // Every call in flight may listen.
    setMaxListeners(Infinity, this.lost);
    const lose = (cause?: unknown): void => this.#lose(cause);
    connection.on('error', lose).on('close', lose);
    connection.on('blocked', (reason) => this.#block(reason)).on('unblocked', () => this.#block(undefined));
    // A connection closes its channels before it says why.
    channel.on('error', lose).on('close', () => queueMicrotask(lose));
  }

  /** Opens a link and sets it up. What the broker refuses in that is fatal, and all that comes later is an outage. */
  static async open<T>({ url, name, tls }: BrokerAddress, setUp: (link: Link) => Promise<T>): Promise<T> {
    const { connect } = await loadDriver('amqp()', 'amqplib', () => import('amqplib'));
    const socket = new AbortController();
    let link: Link | undefined;
    try {
      const clientProperties = { connection_name: `millrace ${hostname()} ${process.pid}` };
      const options = { ...tls, noDelay: true, timeout: CONNECT_WITHIN, signal: socket.signal, clientProperties };
      const connection = (await connect(url, options)).on('error', () => {});
      link = new Link(name, connection, await connection.createConfirmChannel(), socket);
      return await setUp(link);
    } catch (error) {
      await link?.close();
      socket.abort();
      throw classed(name, error);
    }
  }

  /** Fires, with an `OutageError`, when the link is of no more use. */
  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  /** Does work on the channel. If the link is lost, that is what it rejects with. */
  async use<T>(work: (channel: ConfirmChannel) => T | Promise<T>): Promise<T> {
    this.lost.throwIfAborted();
    try {
      return await abortable(Promise.resolve(work(this.channel)), this.lost);
    } catch (error) {
      if (kindOf(error) === 'interrupted') throw error;
      this.#lose(error);
      throw this.lost.reason;
    }
  }

  /** Returns the consumer's tag. The broker cancels a consumer whose queue is deleted or has lost its node. */
  async consume(queue: string, take: (message: ConsumeMessage) => void, options?: Options.Consume): Promise<string> {
    const hear = (message: ConsumeMessage | null): void =>
      message ? take(message) : this.#lose(`the broker has cancelled the consumer of '${queue}'`);
    return (await this.channel.consume(queue, hear, options)).consumerTag;
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  async #close(): Promise<void> {
    this.#lose('it was closed');
    const timer = AbortSignal.timeout(CLOSE_WITHIN);
    // Closing only the connection could overtake the acknowledgements that the channel still has to send.
    if (this.blockedBy === undefined) await abortable(this.channel.close(), timer).catch(() => {});
    await abortable(this.#connection.close(), timer).catch(() => {});
    this.#socket.abort();
  }

  #block(reason: string | undefined): void {
    this.blockedBy = reason;
    this.onBlock?.();
  }

  #lose(cause: unknown): void {
    const why = cause === undefined ? 'it was closed' : messageOf(cause);
    this.#lost.abort(new OutageError(`the connection to ${this.#name} was lost: ${why}`));
  }
}

/** AMQP's codes for access refused, not found, locked, precondition failed, not allowed and not implemented. */
const REFUSAL = /\b(?:403|404|405|406|530|540) \([A-Z-]+\)/;

/** With those codes too: a queue whose node is down or busy, and a virtual host that is starting. */
const PASSING = /is down|process is stopped|due to timeout|has crashed|in exclusive use/;

function classed(name: string, error: unknown): unknown {
  const kind = kindOf(error);
  if (kind !== undefined && kind !== 'outage') return error;
  const text = messageOf(error);
  if (/Expected ConnectionOpenOk/.test(text))
    return new OutageError(`${name} won't open the virtual host. It may be starting, missing, or closed to this user`);
  const isRefusal = (REFUSAL.test(text) && !PASSING.test(text)) || /CERT|_SSL_|_TLS_|VERIFY/.test(codeOf(error) ?? '');
  if (!isRefusal) return new OutageError(`${name} can't be reached: ${text}`);
  const advice = text.includes('no queue') ? '. Make it, or let the flow do so with the option create' : '';
  return new FatalError(`${name} has refused: ${/with message "(.*)"$/s.exec(text)?.[1] ?? text}${advice}`);
}
