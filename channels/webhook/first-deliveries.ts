import type { Reader, SourceContext } from 'millrace';
import type { Delivery, StoredDelivery } from './delivery.ts';
import type { SeenIds } from './seen-ids.ts';

/**
 * Passes over each delivery whose id has come before. A queue has many writers but one reader, so only here can two
 * replicas that took the same delivery at the same moment be told apart. An id commits with the page that first had it.
 */
export function firstDeliveries<Body>(
  queue: Reader<StoredDelivery<Body>, number>,
  seen: SeenIds,
  { position, log }: { position: number; log: SourceContext['log'] },
): Reader<Delivery<Body>, number> {
  return {
    async read(max) {
      const upkeep = await seen.upkeep();
      const page = await queue.read(max);
      if (typeof page === 'string') return upkeep.length === 0 ? page : { values: [], position, state: upkeep };
      position = page.position;
      const { isNew, changes } = await seen.add(page.values.map(({ id }) => id));
      const values = page.values
        .filter((_, index) => isNew[index])
        .map((stored) => ({ ...stored, receivedAt: new Date(stored.receivedAt) }));
      const redeliveries = isNew.length - values.length;
      if (redeliveries > 0) log.info({ redeliveries }, 'passing over webhooks that have come before');
      const keys = page.keys!.filter((_, index) => isNew[index]);
      return { ...page, values, keys, state: [...upkeep, ...page.state!, ...changes] };
    },
    close: () => queue.close(),
  };
}
