import { randomUUID } from 'node:crypto';
import type { ConsumeMessage, Message, Options } from 'amqplib';
import { OutageError } from 'millrace';
import type { ChunkDoer, ChunkLine, ChunkReplies, RemoteWorkers, Shift } from 'millrace/kit';
import type { BrokerAddress } from './address.ts';
import { ANSWER_WITHIN, answered, SilentQueueError } from './answered.ts';
import { isMissingQueue, QUORUM } from './declare.ts';
import { Link } from './link.ts';

/** Each version of a module has a queue, which the broker removes when nobody has used it for this long. */
const UNUSED_FOR = 3_600_000;

/** A worker has its next chunk at hand. */
const PREFETCH = 2;

/** The `type` of what a worker sends to a reader. */
const [TAKEN, DONE, LOST] = ['taken', 'done', 'lost'];

/** Chunks wait in one queue for each topic, and replies go to a queue that lasts as long as their reader's connection. */
export function amqpWorkers(address: BrokerAddress, resendAfter: number): RemoteWorkers {
  const open = <T>(topic: string, setUp: (link: Link, queue: string) => Promise<T>): Promise<T> =>
    Link.open(address, async (link) => {
      const queue = `millrace.work.${topic}`;
      await link.channel.assertQueue(queue, { durable: true, arguments: { ...QUORUM, 'x-expires': UNUSED_FOR } });
      return setUp(link, queue);
    });
  return {
    identity: address.name,
    resendAfter,
    openLine: (topic, replies) => open(topic, (link, queue) => openLine(link, queue, replies)),
    startShift: (topic, doer) =>
      open(topic, (link, queue) =>
        answered(queue, startShift(link, queue, doer, resendAfter)).catch(async (error: unknown) => {
          if (error instanceof SilentQueueError) await removeIfUnused(address, queue);
          throw error;
        }),
      ),
  };
}

/**
 * A quorum queue may stay without a leader for good, as when RabbitMQ 3.10 crashes within a second of making it. Readers
 * have a copy of each chunk, so a new queue can take its place.
 */
async function removeIfUnused(address: BrokerAddress, queue: string): Promise<void> {
  await Link.open(address, async (link) => {
    // Quorum queues don't support `ifUnused`.
    if ((await link.channel.checkQueue(queue)).consumerCount === 0) await link.channel.deleteQueue(queue);
    await link.close();
  }).catch((error: unknown) => {
    if (!isMissingQueue(error)) throw error;
  });
}

async function openLine(link: Link, queue: string, replies: ChunkReplies): Promise<ChunkLine> {
  const { queue: replyTo } = await link.channel.assertQueue(`millrace.replies.${randomUUID()}`, {
    exclusive: true,
    durable: false,
  });
  const hear = ({ properties: { type, correlationId }, content }: ConsumeMessage): void => {
    if (type === DONE) replies.done(correlationId as string, content.toString());
    else if (type === TAKEN) replies.taken(correlationId as string);
    else if (type === LOST) replies.lost(correlationId as string);
  };
  await link.consume(replyTo, hear, { noAck: true });
  return {
    lost: link.lost,
    send: (correlationId, chunk) => confirmed(link, queue, chunk, { correlationId, replyTo }),
    async look() {
      // A blocked connection gives no answer.
      const blocked = new Promise<never>((_, reject) => {
        link.onBlock = () =>
          link.blockedBy && reject(new OutageError(`the broker is ${link.blockedBy}, and takes no chunks`));
        link.onBlock();
      });
      const { consumerCount, messageCount } = await (link.blockedBy === undefined
        ? Promise.race([blocked, link.use((channel) => channel.checkQueue(queue))])
        : blocked);
      return { workers: consumerCount, untaken: messageCount };
    },
    close: () => link.close(),
  };
}

async function startShift(link: Link, queue: string, doer: ChunkDoer, resendAfter: number): Promise<Shift> {
  const running = new Set<Promise<unknown>>();
  /** The tickets of replies that have come back. */
  const returned = new Set<unknown>();
  link.channel.on('return', ({ properties }: Message) => returned.add(properties.messageId));

  async function handle({ fields, properties, content }: ConsumeMessage): Promise<void> {
    const { replyTo, correlationId } = properties as { replyTo?: string; correlationId: string };
    if (!replyTo) return;
    /** False if the reader has gone. */
    const reply = async (type: string, body: string = ''): Promise<boolean> => {
      const messageId = randomUUID();
      await confirmed(link, replyTo, body, { type, correlationId, messageId, mandatory: true });
      return !returned.delete(messageId);
    };
    // The chunk may be what ended the last worker. Its reader keeps count, and sends it again.
    if (fields.redelivered) await reply(LOST);
    else if (await reply(TAKEN)) {
      const beat = setInterval(() => void reply(TAKEN).catch(() => {}), Math.min(resendAfter / 4, 60_000));
      await reply(DONE, await doer(content.toString(), link.lost).finally(() => clearInterval(beat)));
    }
  }

  await link.channel.prefetch(PREFETCH);
  const tag = await link.consume(queue, (message) => {
    const work = handle(message)
      .then(() => link.use((channel) => channel.ack(message)))
      // That gives the chunk back, if the link isn't lost already.
      .catch(() => link.close())
      .finally(() => running.delete(work));
    running.add(work);
  });
  // The broker tells no consumer when it removes a queue that has no leader.
  const watch = setInterval(() => {
    if (running.size === 0) link.use(() => mustHaveConsumer(link, queue)).catch(() => {});
  }, ANSWER_WITHIN).unref();
  link.lost.addEventListener('abort', () => clearInterval(watch));
  return {
    lost: link.lost,
    async finish() {
      clearInterval(watch);
      await link.use((channel) => channel.cancel(tag));
      await Promise.all(running);
    },
    close: () => link.close(),
  };
}

async function mustHaveConsumer({ channel }: Link, queue: string): Promise<void> {
  if ((await channel.checkQueue(queue)).consumerCount === 0)
    throw new OutageError(`the queue '${queue}' no longer knows of this worker`);
}

function confirmed(link: Link, queue: string, body: string, options: Options.Publish): Promise<void> {
  return link.use(
    (channel) =>
      new Promise<void>((resolve, reject) => {
        channel.sendToQueue(queue, Buffer.from(body), options, (error) => (error ? reject(error) : resolve()));
      }),
  );
}
