import type { ConsumeMessage } from 'amqplib';
import { type BadRecord, InDoubtError, type Page, type Reader, type Source, type SourceContext } from 'millrace';
import { kindOf } from 'millrace/kit';
import type { BrokerAddress } from './address.ts';
import { idText, parseBody, rawOf } from './body.ts';
import { Consumer } from './consumer.ts';
import { isMissingQueue, openOnQueue } from './declare.ts';
import type { Link } from './link.ts';
import { type Envelope, MAX_PREFETCH, type QueueSettings } from './options.ts';
import { digestOf, SeenMessages } from './seen-messages.ts';
import type { QueuePosition } from './stored.ts';

interface ReadSettings extends QueueSettings {
  queue: string;
  hasEnvelope: boolean;
}

type Label = Omit<Envelope, 'body'>;

/** How long a service's read waits for a message, so that one which comes is not left until the next poll. */
const PATIENCE = 10_000;

/** Each unacknowledged message burdens the broker. With chunks of 10,000, a quorum queue takes half as much CPU again. */
const LARGEST_CHUNK = 1000;

/** A quorum queue drops a message after 20 deliveries, by default. */
const MANY_DELIVERIES = 10;

export function queueSource<T>(address: BrokerAddress, settings: ReadSettings): Source<T, QueuePosition> {
  const { queue, create, format, remember, hasEnvelope } = settings;
  let hasConsumed = false;
  return {
    identity: `${address.name} queue ${queue}`,
    largestChunk: LARGEST_CHUNK,
    place: (key) => `queue ${queue} message ${String(key).replace(/\n[\w-]{16}$/, '')}`,
    reparse(raw, hint) {
      const body = typeof raw === 'string' || raw instanceof Uint8Array ? parseBody(raw, format) : raw;
      return (hasEnvelope ? { ...(hint as Label), body } : body) as T;
    },
    async openReader(context, position) {
      const { dryRun } = context.shared;
      const seen = await SeenMessages.load(context, remember);
      const open = async (link: Link): Promise<Reader<T, QueuePosition>> => {
        const pages = new Pages<T>(settings, context, seen, position?.count ?? 0);
        const follows = hasConsumed || position !== undefined;
        hasConsumed = true;
        const consumer = await Consumer.start(link, queue);
        if (dryRun) return lookingReader(link, consumer, pages, context);
        // A polling flow gets those messages later, but a read that has completed never would.
        if (follows && !context.polling && (await consumer.allowForGhost()))
          context.log.info(
            `the queue ${queue} has another consumer. If that is an earlier reader's, its messages come back within 3 minutes, so the read waits for that before it ends`,
          );
        return takingReader(link, consumer, pages, context);
      };
      return openOnQueue(address, queue, dryRun ? undefined : create, open).catch((error: unknown) => {
        if (!dryRun || !create || !isMissingQueue(error)) throw error;
        dryRun.withhold(`create the queue ${queue}`);
        return { read: async () => 'end', close() {} };
      });
    },
  };
}

function takingReader<T>(
  link: Link,
  consumer: Consumer,
  pages: Pages<T>,
  { pollEvery }: SourceContext,
): Reader<T, QueuePosition> {
  return {
    async read(max) {
      const messages = await consumer.take(max, pollEvery === undefined ? undefined : PATIENCE);
      return messages.length === 0 ? 'end' : pages.of(messages);
    },
    // The broker has taken the messages back, and may have given them to another consumer.
    committing: () => link.lost.throwIfAborted(),
    committed: ({ deliveryTag }) => consumer.acknowledge(deliveryTag),
    close: () => link.close(),
  };
}

/** AMQP has no way to look without taking. This acknowledges nothing, so all goes back when it closes. */
function lookingReader<T>(
  link: Link,
  consumer: Consumer,
  pages: Pages<T>,
  { log }: SourceContext,
): Reader<T, QueuePosition> {
  let left = MAX_PREFETCH;
  return {
    async read(max) {
      const messages = left > 0 ? await consumer.take(Math.min(max, left), undefined) : [];
      if (messages.length === 0) return 'end';
      left -= messages.length;
      if (left === 0) log.warn(`a dry run looks at only the first ${MAX_PREFETCH} messages of a queue`);
      return pages.of(messages);
    },
    close: () => link.close(),
  };
}

/** Makes pages of deliveries, less those that have come before. */
class Pages<T> {
  readonly #settings: ReadSettings;
  readonly #log: SourceContext['log'];
  readonly #showsKeys: boolean;
  readonly #seen: SeenMessages;
  #count: number;
  #hasWarned = false;

  constructor(settings: ReadSettings, { log, showsKeys }: SourceContext, seen: SeenMessages, count: number) {
    this.#settings = settings;
    this.#log = log;
    this.#showsKeys = showsKeys;
    this.#seen = seen;
    this.#count = count;
  }

  of(messages: ConsumeMessage[]): Page<T, QueuePosition> {
    const { format, inDoubt, hasEnvelope, id: idOf } = this.#settings;
    const [values, keys, bad] = [[] as T[], [] as string[], [] as BadRecord[]];
    let bytes = 0;
    for (const message of messages) {
      const raw = rawOf(message.content, format);
      let id = (message.properties.messageId as string | undefined) || undefined;
      let value: unknown;
      let failure: { error: unknown } | undefined;
      try {
        value = parseBody(raw, format);
        if (hasEnvelope) value = { ...labelOf(message), body: value };
        if (idOf) id = idText(idOf(value));
      } catch (error) {
        if ((kindOf(error) ?? 'record') !== 'record') throw error;
        failure = { error };
      }

      const digest = digestOf(id, raw);
      // A repeat is remembered anew, since it is again unacknowledged.
      const isInDoubt = id === undefined && this.#seen.addNameless(digest) && message.fields.redelivered;
      const isRepeat = id === undefined ? isInDoubt && inDoubt === 'drop' : this.#seen.add(digest);
      if (isRepeat) continue;
      if (isInDoubt && inDoubt === 'dead-letter') failure ??= { error: mayBeRepeat() };

      this.#count++;
      bytes += message.content.length;
      const name = id ?? `#${this.#count}`;
      // One id may have several bodies, whose calls need different keys.
      const key = this.#showsKeys || failure ? `${name}\n${digest}` : name;
      const index = values.length + bad.length;
      if (failure) bad.push({ key, index, raw, hint: hasEnvelope ? labelOf(message) : {}, ...failure });
      else keys[values.push(value as T) - 1] = key;
    }
    this.#report(messages, messages.length - values.length - bad.length);
    const position = { count: this.#count, deliveryTag: messages.at(-1)!.fields.deliveryTag };
    return { values, keys, bad, bytes, position, state: this.#seen.endPage() };
  }

  #report([first]: ConsumeMessage[], redeliveries: number): void {
    if (redeliveries > 0) this.#log.info({ redeliveries }, 'passing over messages that have come before');
    const deliveries = Number(first!.properties.headers?.['x-delivery-count']);
    if (this.#hasWarned || !(deliveries >= MANY_DELIVERIES)) return;
    this.#hasWarned = true;
    this.#log.warn(
      `a message of the queue ${this.#settings.queue} has been delivered ${deliveries} times. At the queue's delivery-limit, the broker drops it`,
    );
  }
}

function labelOf({ fields: { exchange, routingKey }, properties }: ConsumeMessage): Label {
  return { id: properties.messageId as string | undefined, exchange, routingKey, headers: properties.headers ?? {} };
}

function mayBeRepeat(): InDoubtError {
  return new InDoubtError(
    'it is a redelivery with no id, and an equal message has committed. Replay it if it is another one. With message ids, this is never in doubt',
  );
}
