import type { Page } from '../core/channel.ts';
import { MAX_CHUNK_BYTES } from '../core/chunk.ts';
import { FatalError, messageOf } from '../core/errors.ts';
import { recordsIn } from '../core/page.ts';
import type { Together } from '../core/plan.ts';
import { isDeepStrictEqual } from 'node:util';

/** How far a chunk may grow past its size, in bytes, to reach the end of a group. */
const MAX_GROUP_BYTES = 16 * MAX_CHUNK_BYTES;

/** Finds, among the pages of a chunk, the places where no related records would be parted. */
export class WholeGroups {
  readonly #rule: Together;
  readonly #placeOf: (page: Page<unknown>, index: number) => string;
  /** How many of the pages hold only whole groups. */
  #wholePages = 0;
  #pages = 0;
  /** The group that has begun, and may go on. */
  #open: { place: string; records: number; bytes: number; key?: unknown } | undefined;

  constructor(rule: Together, placeOf: (page: Page<unknown>, index: number) => string) {
    this.#rule = rule;
    this.#placeOf = placeOf;
  }

  get wholePages(): number {
    return this.#wholePages;
  }

  /** Throws if a group has grown past its limit. */
  add(page: Page<unknown>): void {
    const { by, endsWith, maxGroup } = this.#rule;
    const { values } = page;
    const bytesEach = (page.bytes ?? 0) / (recordsIn(page) || 1);
    /** Where in this page the open group starts, if it does. Its place is only worked out if it outlasts the page. */
    let start = -1;
    let open = this.#open;
    let index = 0;
    try {
      for (; index < values.length; index++) {
        const key = by?.(values[index]);
        if (by && open && key !== open.key && !isDeepStrictEqual(key, open.key)) {
          open = undefined;
          if (index === 0) this.#wholePages = this.#pages;
        }
        if (!open) start = index;
        open ??= { place: '', records: 0, bytes: 0, key };
        open.bytes += bytesEach;
        if (++open.records > maxGroup) break;
        if (endsWith?.(values[index])) open = undefined;
      }
    } catch (error) {
      throw new FatalError(
        `${this.#placeOf(page, index)}: the chunk's ${by ? 'by' : 'endsWith'} threw: ${messageOf(error)}`,
        { cause: error },
      );
    }
    this.#open = open;
    this.#pages++;
    if (!open) return void (this.#wholePages = this.#pages);
    if (start >= 0) open.place = this.#placeOf(page, start);
    // Bad records lengthen a group too, or a run of them would have no bound.
    if (start < 0) open.records += page.bad?.length ?? 0;
    const limit =
      open.records > maxGroup
        ? `${maxGroup} records (chunk.maxGroup)`
        : open.bytes > MAX_GROUP_BYTES && `${MAX_GROUP_BYTES} bytes`;
    if (limit)
      throw new FatalError(
        `${open.place}: the group that starts here must commit as one, but is larger than the limit of ${limit}`,
      );
  }

  /** The source has no more for now. A group by key ends with that, and one that lacks its last record only if `isFinal`. */
  pause(isFinal: boolean): void {
    if (!isFinal && !this.#rule.by) return;
    this.#open = undefined;
    this.#wholePages = this.#pages;
  }

  /** The whole pages have left in a chunk. */
  take(): void {
    this.#pages -= this.#wholePages;
    this.#wholePages = 0;
  }
}
