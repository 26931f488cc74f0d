import type { PostgresConnections } from './postgres-connections.ts';
import type { Outcome, Step } from './sql-database.ts';
import type { StatementName } from './statements.ts';

/** The statements that leave dead rows behind, and where. */
const LITTERED: Partial<Record<StatementName, string>> = {
  put: 'millrace_state',
  delete: 'millrace_state',
  trim: 'millrace_results',
  changeRecord: 'millrace_records',
};

/** A table is vacuumed once this process has changed this many of its rows. A kilobyte that it puts counts as one. */
const DUE_AFTER = 100_000;

/** After a vacuum there is none for this many times as long. */
const REST = 20;

/**
 * Autovacuum comes once a minute at best, and until then each scan from the head of a queue or a collection passes all that has
 * left it. So a busy process vacuums by itself. The server passes over a table that another is vacuuming, or that the user doesn't own.
 */
export class Vacuum {
  readonly #connections: PostgresConnections;
  readonly #changed = new Map<string, number>();
  #restsUntil = 0;

  constructor(connections: PostgresConnections) {
    this.#connections = connections;
  }

  after(steps: readonly Step[], outcomes: readonly Outcome[]): void {
    for (const [index, [statement, values]] of steps.entries()) {
      const table = LITTERED[statement];
      if (!table) continue;
      const kilobytes = ((values.texts ?? []) as string[]).reduce((sum, text) => sum + text.length, 0) / 1000;
      const changed = (this.#changed.get(table) ?? 0) + outcomes[index]!.count + kilobytes;
      const isDue = changed >= DUE_AFTER && performance.now() >= this.#restsUntil;
      this.#changed.set(table, isDue ? 0 : changed);
      if (isDue) void this.#vacuum(table);
    }
  }

  async #vacuum(table: string): Promise<void> {
    const startedAt = performance.now();
    this.#restsUntil = Infinity;
    // Commits report what is wrong with the server.
    await this.#connections.runAlone(`VACUUM (SKIP_LOCKED, INDEX_CLEANUP ON) ${table}`).catch(() => {});
    this.#restsUntil = performance.now() + (performance.now() - startedAt) * REST;
  }
}
