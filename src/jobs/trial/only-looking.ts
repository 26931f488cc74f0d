import type { Reader, Source } from '../../core/channel.ts';
import { RefusedError } from '../../core/errors.ts';
import { recordsIn } from '../../core/page.ts';

interface Counted {
  position: unknown;
  records: number;
}

/**
 * The source's first records, read as in a dry run, so that none is claimed, moved or acknowledged. The count is part of the
 * position, so that it holds across an outage.
 */
export function onlyLooking(source: Source<unknown>, limit: number = Infinity): Source<unknown> {
  const looking: Source<unknown, Counted> = {
    identity: source.identity,
    ...(source.place && { place: (key) => source.place!(key) }),
    ...(source.keyPrefix !== undefined && { keyPrefix: source.keyPrefix }),
    ...(source.locate && { locate: (key) => source.locate!(key) }),
    ...(source.fingerprint && { fingerprint: (context) => source.fingerprint!(context) }),
    async openReader(context, start) {
      const shared = context.shared.dryRun ? context.shared : { ...context.shared, dryRun: { withhold() {} } };
      const reader = await source.openReader({ ...context, shared }, start?.position);
      await refuseConsuming(reader, source);
      let records = start?.records ?? 0;
      return {
        async read(max) {
          const page = records < limit ? await reader.read(Math.min(max, limit - records)) : 'end';
          if (typeof page === 'string') return page;
          records += recordsIn(page);
          return { ...page, position: { position: page.position, records } };
        },
        close: () => reader.close(),
      };
    },
  };
  return looking;
}

/** A reader that wants to hear of commits may also lock or take what it reads. */
async function refuseConsuming(reader: Reader<unknown>, { identity }: Source<unknown>): Promise<void> {
  if (reader.committed === undefined && reader.committing === undefined) return;
  await reader.close();
  throw new RefusedError(
    `${identity} consumes what it reads, which a dry run or a test must not do. When context.shared.dryRun is set, a source must give a reader that only looks, with no committed() or committing()`,
  );
}
