import type { Database, Statement } from 'better-sqlite3';
import type { Fence, Holding } from '../../core/store.ts';

/** Leases. A row stays after its release, so that tokens keep rising. */
export class LaneTable {
  readonly #holding: Statement<[string], Omit<Holding, 'expired'>>;
  readonly #acquire: Statement<[object], number>;
  readonly #renew: Statement<[number, string, number]>;
  readonly #release: Statement<[string, number]>;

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

  renew({ name, token }: Fence, ttl: number): boolean {
    return this.#renew.run(Date.now() + ttl, name, token).changes > 0;
  }

  release({ name, token }: Fence): void {
    this.#release.run(name, token);
  }
}
