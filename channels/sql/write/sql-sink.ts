import { RunningElsewhereError, type Sink, type SinkContext, type Writer } from 'millrace';
import { kindOf, messageOf } from 'millrace/kit';
import { Database, type DatabaseSettings } from '../database.ts';
import { NoDatabaseError } from '../no-database.ts';
import { q } from '../statement.ts';
import { Marker, readMarkers, resetMarkers } from './marker.ts';
import { RowCommits } from './row-commits.ts';
import { forgetStages } from './stage.ts';
import type { Writes } from './writes.ts';

export interface SinkSpec {
  identity: string;
  /** What the marker is kept for: a table's name, or undefined for a statement. */
  table: string | undefined;
  create?: boolean;
  open(database: Database, context: SinkContext<void>): Promise<Writer<unknown, void>>;
}

export const STATEMENT = '(statement)';

export function sqlSink<T>(settings: DatabaseSettings, spec: SinkSpec): Sink<T, void> {
  const { identity, table, create = false } = spec;
  return {
    identity,
    inParallel: true,
    openWriter: (context) =>
      Database.open(settings, { signal: context.signal, log: context.log, create }, (database) =>
        spec.open(database, context).catch((error: unknown) => {
          const isStuck = context.afterTakeover && !database.dialect.isServer && kindOf(error) === 'outage';
          throw isStuck ? new RunningElsewhereError(messageOf(error)) : error;
        }),
      ),
    readMarker: (lane) =>
      Database.open(settings, {}, async (database) => {
        // A table that was dropped took its commits with it, whatever its marker says.
        const isThere = table === undefined || (await database.describe(table));
        const markers = isThere ? await readMarkers(database, table ?? STATEMENT, q`lane = ${lane}`) : undefined;
        await database.close();
        return markers?.get(lane) ?? 0;
      }).catch((error: unknown) => (error instanceof NoDatabaseError ? 0 : Promise.reject(error))),
    forget: (context) =>
      Database.open(settings, { signal: context.signal }, async (database) => {
        await resetMarkers(database, table ?? STATEMENT, context);
        if (table !== undefined) await forgetStages(database, table, context);
        await database.close();
      }).catch((error: unknown) => (error instanceof NoDatabaseError ? undefined : Promise.reject(error))),
  };
}

/** A writer whose writes need nothing to be set up or finished. */
export async function plainWriter(
  database: Database,
  table: string | undefined,
  context: SinkContext<void>,
  writesOfCommit: () => Writes,
): Promise<Writer<unknown, void>> {
  const marker = await Marker.raise(database, table ?? STATEMENT, context);
  const commits = new RowCommits(database, marker);
  /** Kept while a commit is repeated without its refused rows. */
  let writes: Writes | undefined;
  return {
    marker: marker.sequence,
    async commit(rows, sequence) {
      await commits.commit((writes ??= writesOfCommit()), rows, sequence);
      writes = undefined;
    },
    close: () => database.close(),
  };
}
