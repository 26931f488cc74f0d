import { hash } from 'node:crypto';
import { FatalError, RecordError, RefusedError, type SinkContext } from 'millrace';
import type { Database } from '../database.ts';
import type { Session } from '../dialect.ts';
import { q, raw } from '../statement.ts';
import type { Table } from '../table.ts';
import { scopeCondition } from './fit-rows.ts';
import { Marker, readMarkers, removeMarker, resetMarkers } from './marker.ts';
import { StageLog } from './stage-log.ts';
import { TableWrites, type WriteRules } from './table-writes.ts';
import type { Writes } from './writes.ts';

export interface Staging {
  database: Database;
  table: Table;
  rules: WriteRules;
  /** Writes to the table itself. */
  direct: Writes;
  /** Counts the commits to the stage. */
  marker: Marker;
}

/**
 * Keeps a job's rows aside, commit by commit, and then writes them all in one transaction. Each commit is rehearsed, so
 * that a bad row is found while its source line is known: inserts in a copy of the table, which keeps them so that a key
 * can't come twice, and other writes in the table itself, where they are taken back.
 *
 * No copy acts as a view or a trigger does. Inserts are then rehearsed in the table too, but the rows of a replace would
 * clash there with those that they replace, so they get a copy that has only the columns' types.
 */
export class Stage {
  readonly #staging: Staging;
  readonly #name: string;
  readonly #log: StageLog;
  /** Its sequence is 1 once the rows are published. */
  readonly #published: Marker;
  #copy: Writes | undefined;

  private constructor(staging: Staging, name: string, published: Marker) {
    this.#staging = staging;
    this.#name = name;
    this.#log = new StageLog(staging.database, name);
    this.#published = published;
  }

  static async open(staging: Staging, context: SinkContext<void>): Promise<Stage> {
    const { database, table, rules } = staging;
    if (rules.mode === 'replace') await refuseCascades(database, table);
    const target = publishedOf(table.name);
    const stage = new Stage(staging, nameOf(context.lane, target), await Marker.raise(database, target, context));
    for (const lane of (await readMarkers(database, target, raw('sequence = 0'))).keys()) {
      if (lane === context.lane || !lane.startsWith(context.family)) continue;
      // An instance that a newer one has superseded will never publish.
      await removeMarker(database, lane, target);
      await drop(database, nameOf(lane, target));
    }
    if (stage.#published.sequence === 0) await stage.#prepare();
    return stage;
  }

  /** A source that has grown since a run was killed just after publishing has its further rows written directly. */
  get writes(): Writes {
    return this.#published.sequence > 0 ? this.#staging.direct : { apply: (session, rows) => this.#add(session, rows) };
  }

  /** It may be called again, by a later writer. */
  async publish(): Promise<void> {
    const { database, table, rules, direct } = this.#staging;
    if (this.#published.sequence === 0) {
      await database
        .transaction(async (session) => {
          await this.#published.claim(session, 1);
          if (rules.mode === 'replace')
            session.send(q`DELETE FROM ${table.sql} WHERE ${scopeCondition(database.dialect, table, rules.scope)}`);
          for await (const rows of this.#log.read(session)) await direct.apply(session, rows);
        })
        .catch((error: unknown) => {
          if (!(error instanceof RecordError)) throw error;
          throw new FatalError(
            `${table.label} refused the staged rows, and is unchanged: ${error.message.replace(/\.$/, '')}. Mend the database and run again, or mend the input and pass --new-instance`,
          );
        });
    }
    await drop(database, this.#name);
  }

  async #prepare(): Promise<void> {
    const { database, table, rules, marker } = this.#staging;
    await this.#log.open();
    if (this.#log.isEmpty && marker.sequence > 0) {
      throw new RefusedError(
        `the rows that the job had staged for ${table.name} are gone from ${this.#name}. Pass --new-instance to start over`,
      );
    }
    // The copy is made anew each time, because the table may have been altered to take a row that it refused.
    const copyName = copyOf(this.#name);
    const isCopyable = !table.isView && !table.mayChangeInserts;
    if (rules.mode === 'replace' || (rules.mode === 'insert' && isCopyable)) {
      await database.use(async (session) => {
        await session.run([q`DROP TABLE IF EXISTS ${raw(copyName)}`]);
        await (isCopyable
          ? database.dialect.createLike(session, table, copyName)
          : createLoose(session, table, copyName));
      });
      this.#copy = new TableWrites(database.dialect, { ...table, sql: raw(copyName), rowType: raw(copyName) }, rules);
    }
    await database.bookkeeping(async (session) => {
      await this.#published.claim(session, 0);
      if (marker.sequence === 0) this.#log.clear(session);
      if (this.#copy) for await (const rows of this.#log.read(session)) await this.#copy.apply(session, rows);
    });
  }

  async #add(session: Session, rows: readonly unknown[]): Promise<void> {
    const { database, table, direct } = this.#staging;
    if (this.#copy) {
      await this.#copy.apply(session, rows);
      this.#log.append(session, rows);
      await session.run([]).catch((error: unknown) => {
        const fault = database.asRowFault(error);
        throw fault
          ? new RecordError(fault.message.replaceAll(copyOf(this.#name), table.name), { cause: fault.cause })
          : error;
      });
    } else {
      session.send(raw('SAVEPOINT millrace_rehearsal'));
      await direct.apply(session, rows);
      session.send(raw('ROLLBACK TO SAVEPOINT millrace_rehearsal'));
      this.#log.append(session, rows);
    }
  }
}

/** Drops what a family's lanes have staged for the table, and forgets whether they have published. */
export async function forgetStages(
  database: Database,
  table: string,
  family: Pick<SinkContext, 'family' | 'token'>,
): Promise<void> {
  const target = publishedOf(table);
  for (const lane of await resetMarkers(database, target, family)) await drop(database, nameOf(lane, target));
}

function publishedOf(table: string): string {
  return `${table} (published)`;
}

function nameOf(lane: string, target: string): string {
  return `millrace_stage_${hash('sha256', `${lane} ${target}`).slice(0, 16)}`;
}

function copyOf(stage: string): string {
  return `${stage}_rows`;
}

/** The outer join keeps MySQL from copying NOT NULL. */
async function createLoose(session: Session, table: Table, name: string): Promise<void> {
  await session.run([
    q`CREATE TABLE ${raw(name)} AS SELECT model.* FROM (SELECT 1) AS one LEFT JOIN ${table.sql} AS model ON 1 = 0 LIMIT 0`,
  ]);
}

function drop(database: Database, stage: string): Promise<unknown> {
  return database.use((session) =>
    session.run([copyOf(stage), stage].map((name) => raw(`DROP TABLE IF EXISTS ${name}`))),
  );
}

/** Deleting the rows would change other tables for good, even where the same rows come back. */
async function refuseCascades(database: Database, table: Table): Promise<void> {
  const { rows } = await database.read(database.dialect.cascadesFrom(database.nameOf(table.name)));
  if (rows.length === 0) return;
  throw new RefusedError(
    `replacing the rows of ${table.label} would delete or change rows of ${rows.flat().join(', ')}, through a foreign key's ON DELETE. Use mode 'upsert'`,
  );
}
