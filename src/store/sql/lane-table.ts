import type { Database, Statement } from 'better-sqlite3';
import type { Fence, Holding } from '../../core/store.ts';

const SWEEP_AT_ONCE = 2000;

/** Leases. A row stays after its release, so that tokens keep rising, until the clock has left its token behind. */
export class LaneTable {
  readonly #holding: Statement<[string], Omit<Holding, 'expired'>>;
  readonly #acquire: Statement<[object], number>;
  readonly #renew: Statement<[number, string, number]>;
  readonly #release: Statement<[string, number]>;
  readonly #sweep: Statement<[string, number], string>;

  constructor(db: Database) {
    this.#holding = db.prepare(
      'SELECT token, holder, expires_at AS expiresAt FROM millrace_lanes WHERE name = ? AND holder NOT NULL',
    );
    this.#acquire = db
      .prepare<[object], number>(
        `INSERT INTO millrace_lanes VALUES (:name, :now, :holder, :now + :ttl)
         ON CONFLICT (name) DO UPDATE SET token = max(token + 1, :now), holder = :holder, expires_at = :now + :ttl
         WHERE holder IS NULL OR expires_at <= :now OR token = :replacing
         RETURNING token`,
      )
      .pluck();
    this.#renew = db.prepare(
      'UPDATE millrace_lanes SET expires_at = ? WHERE name = ? AND token = ? AND holder NOT NULL',
    );
    this.#release = db.prepare('UPDATE millrace_lanes SET holder = NULL WHERE name = ? AND token = ?');
    this.#sweep = db
      .prepare<[string, number], string>(
        `DELETE FROM millrace_lanes WHERE name IN (
           SELECT name FROM millrace_lanes WHERE name >= ? AND holder IS NULL AND token < ? ORDER BY name LIMIT ${SWEEP_AT_ONCE}
         ) RETURNING name`,
      )
      .pluck();
  }

  holding(name: string): Holding | undefined {
    const row = this.#holding.get(name);
    return row && { ...row, expired: row.expiresAt <= Date.now() };
  }

  isHeld({ name, token }: Fence): boolean {
    return this.#holding.get(name)?.token === token;
  }

  acquire(name: string, holder: string, ttl: number, replacing: number | undefined): number | undefined {
    // `all` runs the statement to its end, so a failed commit is reported.
    return this.#acquire.all({ name, holder, ttl, replacing: replacing ?? null, now: Date.now() })[0];
  }

  /** Call it in a transaction. */
  renew(fences: readonly Fence[], ttl: number): boolean {
    const expiresAt = Date.now() + ttl;
    return fences.filter(({ name, token }) => this.#renew.run(expiresAt, name, token).changes === 0).length === 0;
  }

  /** Sweeps some names from `from` on. Returns where to go on, unless that was all. */
  sweep(from: string, before: number): string | undefined {
    const names = this.#sweep.all(from, before);
    return names.length < SWEEP_AT_ONCE ? undefined : names.toSorted().at(-1);
  }

  release({ name, token }: Fence): void {
    this.#release.run(name, token);
  }
}
