import { type Page, type Reader, RefusedError, type SourceContext } from 'millrace';
import { toJson } from 'millrace/kit';
import { LookBack, type LookBackLimits } from './look-back.ts';
import { lastMarkOf, type Mark, type MarkedRows, type OrderedRows } from './ordered-rows.ts';
import { ReadAhead } from './read-ahead.ts';
import { RecentKeys } from './recent-keys.ts';

/** How far rows have been read. */
export interface Cursor {
  /** What orders the rows, and the last row's values in it. */
  columns: string[];
  values: Mark;
  /** How many rows have been read. */
  count: number;
  /** For a poll: see `LookBack.floor`. */
  floor?: Mark | undefined;
}

/** Reads in keyset pages. A poll also looks back for rows that commit late. It closes `source`, also if it can't open. */
export async function openKeysetReader<T>(
  source: OrderedRows<T>,
  limits: LookBackLimits,
  { polling, state }: SourceContext,
  cursor: Cursor | undefined,
): Promise<Reader<T, Cursor>> {
  try {
    if (cursor && toJson(cursor.columns) !== toJson(source.order)) {
      throw new RefusedError(
        `the job has read ${source.name} by ${cursor.columns.join(', ')}, but would now read it by ${source.order.join(', ')}. Change it back, or pass --new-instance to start over`,
      );
    }
    await source.refuseUnreachable();
    if (!polling) return new FiniteReader(source, cursor);
    const recent = await RecentKeys.load(state);
    // With no keys to compare with, all that lies behind the cursor would be taken for late.
    const floor = recent.size > 0 ? cursor?.floor : cursor?.values;
    return new PollingReader(source, new LookBack(source, recent, limits, floor), cursor);
  } catch (error) {
    await source.close();
    throw error;
  }
}

/** What a dry run reads in place of claiming: the ready rows, once, as they are. */
export function openPeekReader<T>(
  ready: OrderedRows<T>,
  { shared }: SourceContext,
  cursor: Cursor | undefined,
): Reader<T, Cursor> {
  shared.dryRun?.withhold(`claim the ready rows of ${ready.name}, and mark them as done`);
  return new FiniteReader(ready, cursor);
}

class FiniteReader<T> implements Reader<T, Cursor> {
  readonly #source: OrderedRows<T>;
  readonly #pages: ReadAhead<T>;
  #count: number;

  constructor(source: OrderedRows<T>, cursor: Cursor | undefined) {
    this.#source = source;
    this.#pages = new ReadAhead(source, cursor?.values);
    this.#count = cursor?.count ?? 0;
  }

  async read(max: number): Promise<Page<T, Cursor> | 'end'> {
    const { order, total } = this.#source;
    const page = await this.#pages.next(max);
    const { values, keys, bytes } = page;
    if (values.length === 0) return 'end';
    const count = (this.#count += values.length);
    const position = { columns: order, values: lastMarkOf(page)!, count };
    return { values, keys, bytes, position, fraction: total ? Math.min(1, count / total) : undefined };
  }

  close(): void | Promise<void> {
    return this.#source.close();
  }
}

class PollingReader<T> implements Reader<T, Cursor> {
  readonly #source: OrderedRows<T>;
  readonly #lookBack: LookBack<T>;
  #last: Mark | undefined;
  #count: number;
  #wasIdle = false;

  constructor(source: OrderedRows<T>, lookBack: LookBack<T>, cursor: Cursor | undefined) {
    this.#source = source;
    this.#lookBack = lookBack;
    this.#last = cursor?.values;
    this.#count = cursor?.count ?? 0;
  }

  async read(max: number): Promise<Page<T, Cursor> | 'idle'> {
    if (this.#wasIdle) await this.#source.refuseUnreachable();
    const rows = (await this.#late(max, false)) ?? (await this.#ahead(max)) ?? (await this.#late(max, true));
    this.#wasIdle = !rows;
    const { values = [], keys = [], bytes = 0 } = rows ?? {};
    const state = this.#lookBack.delivered(keys, this.#last!);
    if (state.length === 0) return 'idle';
    const count = (this.#count += values.length);
    const position = { columns: this.#source.order, values: this.#last!, count, floor: this.#lookBack.floor };
    return { values, keys, bytes, position, state };
  }

  close(): void | Promise<void> {
    return this.#source.close();
  }

  async #ahead(max: number): Promise<MarkedRows<T> | undefined> {
    const rows = await this.#source.rows({ after: this.#last }, max);
    this.#last = lastMarkOf(rows) ?? this.#last;
    return rows.values.length > 0 ? rows : undefined;
  }

  async #late(max: number, isCaughtUp: boolean): Promise<MarkedRows<T> | undefined> {
    return this.#last && this.#lookBack.find(this.#last, max, isCaughtUp);
  }
}
