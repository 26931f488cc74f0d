import { FatalError } from 'millrace';
import type { BrokerAddress } from './address.ts';
import { Link } from './link.ts';
import type { QueueSettings } from './options.ts';

/**
 * Since RabbitMQ 4.0 a quorum queue drops a message after 20 deliveries, and each restart of a consumer counts as one.
 * Older brokers refuse the -1 that means no limit.
 */
export const QUORUM = { 'x-queue-type': 'quorum', 'x-delivery-limit': 1_000_000_000 };

/** Opens a link once the queue is there. One that exists is taken as it is: declaring it with other arguments would fail. */
export async function openOnQueue<T>(
  address: BrokerAddress,
  queue: string,
  create: QueueSettings['create'],
  setUp: (link: Link) => Promise<T>,
): Promise<T> {
  try {
    return await Link.open(address, async (link) => {
      await link.channel.checkQueue(queue);
      return setUp(link);
    });
  } catch (error) {
    if (!create || !isMissingQueue(error)) throw error;
    return Link.open(address, async (link) => {
      const type = create === 'quorum' ? QUORUM : { 'x-queue-type': 'classic' };
      await link.channel.assertQueue(queue, { durable: true, arguments: type });
      return setUp(link);
    });
  }
}

export function isMissingQueue(error: unknown): boolean {
  return error instanceof FatalError && error.message.includes('no queue');
}
