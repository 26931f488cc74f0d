import { FatalError, RecordError, type Sink, type SinkContext, type Writer } from 'millrace';
import type { Database, DatabaseSettings } from './database.ts';
import { NamedStatement } from './named-statement.ts';
import { asRow } from './values.ts';
import { Marker } from './write/marker.ts';
import { plainWriter, sqlSink, STATEMENT } from './write/sql-sink.ts';

/** A sink that runs a statement for each message. `task()` runs it once. */
export type StatementSink<T> = Sink<T, void> & { readonly asTask: Sink<T, void> };

export function statementSink<T>(settings: DatabaseSettings, text: string): StatementSink<T> {
  const spec = { identity: `a statement on ${settings.address.location}`, table: undefined };
  const forEach = sqlSink<T>(settings, {
    ...spec,
    async open(database, context) {
      const named = new NamedStatement(database.dialect, text);
      return plainWriter(database, undefined, context, () => ({
        async apply(session, messages) {
          for (const message of messages) session.send(named.with(asRow(message)));
        },
      }));
    },
  });
  const commitsByItself = /^(?:mysql|mariadb)/.test(settings.address.url);
  const asTask = sqlSink<T>(settings, {
    ...spec,
    create: /^\s*create\b/i.test(text),
    open: (database, context) =>
      taskWriter(database, new NamedStatement(database.dialect, text), context, commitsByItself),
  });
  return { ...forEach, asTask };
}

/**
 * The marker comes first, so that a successor can end a statement which a killed process left running. But MySQL commits
 * before DDL, which would make the marker count a statement that then fails, so there it comes last.
 */
async function taskWriter(
  database: Database,
  named: NamedStatement,
  context: SinkContext<void>,
  isMarkerLast: boolean,
): Promise<Writer<unknown, void>> {
  const marker = await Marker.raise(database, STATEMENT, context);
  return {
    marker: marker.sequence,
    async commit([values], sequence) {
      try {
        const statement = named.with(asRow(values));
        await database.transaction(async (session) => {
          if (!isMarkerLast) await marker.claim(session, sequence);
          await session.run([statement]);
          if (isMarkerLast) await marker.claim(session, sequence);
        });
      } catch (error) {
        throw error instanceof RecordError ? new FatalError(`the statement failed: ${error.message}`) : error;
      }
      marker.sequence = sequence;
    },
    close: () => database.close(),
  };
}
