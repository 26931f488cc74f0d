import { FatalError, RunningElsewhereError, type SinkContext } from 'millrace';
import type { Database } from '../database.ts';
import type { Session } from '../dialect.ts';
import { ensureTable } from '../own-table.ts';
import { q, raw, type Statement } from '../statement.ts';
import { looseColumn } from '../table.ts';

const MARKERS = raw('millrace_markers');

/** A lane's row in the user's database, which commits with its rows and so tells how many commits arrived. */
export class Marker {
  readonly #database: Database;
  readonly #target: string;
  readonly #token: number;
  readonly #row: Statement;
  /** The last commit that is known to have arrived. */
  sequence = 0;

  private constructor(database: Database, target: string, { lane, token }: SinkContext) {
    this.#database = database;
    this.#target = target;
    this.#token = token;
    this.#row = rowOf(lane, target);
  }

  /** Raises the token, which waits for a commit of an earlier writer that is under way, and then reads the sequence. */
  static async raise(database: Database, target: string, context: SinkContext): Promise<Marker> {
    const marker = new Marker(database, target, context);
    try {
      await marker.#raise(context.lane);
    } catch (error) {
      // Only a database's first job finds no table, so it is looked for only now.
      if (!(error instanceof FatalError)) throw error;
      const { key, bigint } = database.dialect.types;
      await ensureTable(
        database,
        String(MARKERS),
        `lane ${key} NOT NULL, target ${key} NOT NULL, token ${bigint} NOT NULL, sequence ${bigint} NOT NULL, PRIMARY KEY (lane, target)`,
        'in which it counts its commits so that none is made twice',
      );
      await marker.#raise(context.lane);
    }
    return marker;
  }

  async #raise(lane: string): Promise<void> {
    const [database, target, token, row] = [this.#database, this.#target, this.#token, this.#row];
    const { dialect } = database;
    await evict(database, q`${row} AND token < ${token}`);
    const ifNew = dialect.onConflict([looseColumn('lane', dialect), looseColumn('target', dialect)], []);
    this.sequence = await database.bookkeeping(
      async (session) => {
        session.send(q`INSERT INTO ${MARKERS} VALUES (${lane}, ${target}, ${token}, 0) ${ifNew}`);
        session.send(q`UPDATE ${MARKERS} SET token = ${token} WHERE ${row} AND token < ${token}`);
        const { rows } = await session.read(q`SELECT sequence FROM ${MARKERS} WHERE ${row} AND token = ${token}`);
        if (!rows[0]) throw this.#fenced();
        return rows[0][0] as number;
      },
      // A commit that it finds may be one whose writer died before the sync, and the store is about to rely on it.
      (sequence) => sequence === 0,
    );
  }

  /**
   * The statement that opens the transaction of a commit. If another writer has come since, it breaks NOT NULL, so the
   * database itself fails the transaction, and nobody has to wait for this statement's result.
   */
  moveTo(sequence: number, from: number = this.sequence): Statement {
    const isOwn = q`token = ${this.#token} AND sequence = ${from}`;
    return q`UPDATE ${MARKERS} SET sequence = CASE WHEN ${isOwn} THEN ${raw(String(sequence))} END WHERE ${this.#row}`;
  }

  /** Runs `moveTo`, and throws if another writer has come since. */
  async claim(session: Session, sequence: number): Promise<void> {
    const [matched] = await session.run([this.moveTo(sequence)]).catch((error: unknown) => {
      if (this.#database.asRowFault(error)) return [0];
      throw error;
    });
    if (matched === 0) throw this.#fenced();
  }

  #fenced(): RunningElsewhereError {
    return new RunningElsewhereError(`another process has taken over writing this job's rows to ${this.#target}`);
  }
}

/** The sequence of each lane that has a marker for the target, or of this lane only. */
export async function readMarkers(database: Database, target: string, only?: Statement): Promise<Map<string, number>> {
  if (!(await database.describe(String(MARKERS)))) return new Map();
  const { rows } = await database.read(
    q`SELECT lane, sequence FROM ${MARKERS} WHERE target = ${target} AND ${only ?? raw('1 = 1')}`,
  );
  return new Map(rows as [string, number][]);
}

/** Takes back the markers of a table that is no longer there, since it took their commits with it. */
export async function forgetCommits(database: Database, target: string): Promise<void> {
  const markers = await readMarkers(database, target, raw('sequence > 0'));
  // Looked for only now, so that the commits of a job which has just created the table are not among them.
  if (markers.size === 0 || (await database.describe(target))) return;
  await database.bookkeeping(async (session) => {
    for (const lane of markers.keys()) session.send(q`UPDATE ${MARKERS} SET sequence = 0 WHERE ${rowOf(lane, target)}`);
  });
}

/** Takes a family's markers back to 0 under a new token, which keeps its earlier writers fenced. Returns their lanes. */
export async function resetMarkers(
  database: Database,
  target: string,
  { family, token }: Pick<SinkContext, 'family' | 'token'>,
): Promise<string[]> {
  const ofFamily = q`substr(lane, 1, ${raw(String(family.length))}) = ${family}`;
  const lanes = [...(await readMarkers(database, target, ofFamily)).keys()];
  for (const lane of lanes) {
    const older = q`${rowOf(lane, target)} AND token <= ${token}`;
    await evict(database, older);
    await database.bookkeeping(async (session) =>
      session.send(q`UPDATE ${MARKERS} SET token = ${token}, sequence = 0 WHERE ${older}`),
    );
  }
  return lanes;
}

/** Ends the transaction of whoever has locked these markers. Without the right to do so, it is waited for. */
async function evict(database: Database, which: Statement): Promise<void> {
  const eviction = database.dialect.evict?.(q`${MARKERS} WHERE ${which}`);
  if (eviction) await database.read(eviction).catch(() => {});
}

export function removeMarker(database: Database, lane: string, target: string): Promise<unknown> {
  return database.use((session) => session.run([q`DELETE FROM ${MARKERS} WHERE ${rowOf(lane, target)}`]));
}

function rowOf(lane: string, target: string): Statement {
  return q`lane = ${lane} AND target = ${target}`;
}
