import { FatalError, RecordError, RowsRefusedError } from 'millrace';
import type { Database } from '../database.ts';
import type { Statement } from '../statement.ts';
import { findRefused } from './bisect.ts';
import type { Marker } from './marker.ts';
import type { Writes } from './writes.ts';

/** Commits rows together with the marker, or commits nothing and names the rows that the database refuses. */
export async function commitRows(
  database: Database,
  marker: Marker,
  writes: Writes,
  rows: unknown[],
  sequence: number,
): Promise<void> {
  const atOnce = (): Promise<void> =>
    database.transaction(
      async (session) => {
        session.send(marker.moveTo(sequence));
        await writes.apply(session, rows);
      },
      { bulk: writes.isBulk ? rows : undefined },
    );

  // Rows that fail together may all pass in parts, as when another writer has just inserted one of their keys.
  const inParts = (check?: Statement): Promise<void> =>
    database.transaction(async (session) => {
      const refused = await findRefused({ database, session, writes, rows, check });
      await marker.claim(session, sequence);
      if (refused.length > 0) throw new RowsRefusedError(refused);
    });

  const attempts = [atOnce, inParts, () => inParts(writes.checkDeferred)];
  for (const attempt of attempts) {
    try {
      await attempt();
      marker.sequence = sequence;
      return;
    } catch (error) {
      if (!(error instanceof RecordError) || error instanceof RowsRefusedError) throw error;
      if (attempt === attempts.at(-1))
        throw new FatalError(`${database.location} refused a commit, but none of its rows alone: ${error.message}`);
    }
  }
}
