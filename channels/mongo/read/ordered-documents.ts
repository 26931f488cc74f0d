import { FatalError, type SourceKey } from 'millrace';
import type { Document } from 'mongodb';
import type { Mark, Marked, MarkedRows, MarkRange, OrderedRows } from '../../database/ordered-rows.ts';
import { fromBson, toBson } from '../driver.ts';
import { ascending } from '../indexes.ts';
import type { Place } from '../place.ts';
import { copyOf, textOf, typeOf } from '../values.ts';
import { type Ordering, rangeFilters } from './range-filter.ts';
import { NO_FIELDS, PAGE_BYTES, select, type Selected, type Selection, toMessage } from './selection.ts';

export interface DocumentSet extends Ordering {
  /** What gives the documents. */
  stages: Document[];
  /** What is done to the documents of a page. */
  shaping: Document[];
  projection: Record<string, boolean>;
  total: number | undefined;
  /** The mark at which the job stands. */
  saved: Mark | undefined;
}

const UNORDERED: ReadonlySet<string> = new Set(['null', 'array', 'NaN']);

/** A collection or a pipeline's results, in keyset pages. */
export class OrderedDocuments<T> implements OrderedRows<T> {
  readonly name: string;
  readonly order: string[];
  readonly total: number | undefined;
  readonly #place: Place;
  readonly #set: DocumentSet;
  /** The type of all values in the cursor field, once one has been seen. */
  #cursorType: string | undefined;
  /** How many documents of the last page's size fill a page. It keeps the server from sending many more. */
  #fitting = Infinity;

  constructor(place: Place, set: DocumentSet) {
    this.name = place.label;
    this.order = set.order;
    this.total = set.total;
    this.#place = place;
    this.#set = set;
    if (set.saved) this.#cursorType = typeOf(toBson(set.saved[0]));
  }

  async rows(range: MarkRange, limit: number): Promise<MarkedRows<T>> {
    const most = Math.min(limit, this.#fitting);
    // One more shows whether the page ends between two equal marks, where the next page would leave one out.
    const found = await this.#select(range, { limit: most + 1, mostBytes: PAGE_BYTES, shaping: this.#set.shaping });
    const { marks, keys } = this.#marked(found);
    let count = 0;
    let bytes = 0;
    while (count < Math.min(most, keys.length) && bytes < PAGE_BYTES) bytes += found.sizes[count++]!;
    if (count > 0) this.#fitting = Math.ceil((PAGE_BYTES * count) / bytes);
    const values = found.documents.slice(0, count).map(toMessage<T>);
    return { values, marks: marks.slice(0, count), keys: keys.slice(0, count), bytes };
  }

  async marks(range: MarkRange, limit: number): Promise<Marked> {
    return this.#marked(await this.#select(range, { limit, projection: NO_FIELDS }));
  }

  readonly lastBefore = async (value: unknown): Promise<Mark | undefined> => {
    const { stages, order } = this.#set;
    const backwards = Object.fromEntries(order.map((field) => [field, -1]));
    const before = [...stages, { $match: { [order[0]!]: { $lt: toBson(value) } } }, { $sort: backwards }];
    const selection = { stages: before, order, projection: NO_FIELDS, limit: 1 };
    return this.#marked(await this.#place.guard(() => select(this.#place, selection))).marks[0];
  };

  /** Sorting goes by type first, so if the first and the last document are in order, all are. Arrays show in pages. */
  async refuseUnreachable(): Promise<void> {
    const { by, stages, order } = this.#set;
    if (by === undefined) return;
    for (const direction of [1, -1]) {
      const sorted = [...stages, { $sort: { [by]: direction } }];
      const selection = { stages: sorted, order, projection: NO_FIELDS, limit: 1 };
      this.#marked(await this.#place.guard(() => select(this.#place, selection)));
    }
  }

  close(): Promise<void> {
    return this.#place.close();
  }

  #select({ after, upTo }: MarkRange, how: Pick<Selection, 'limit'> & Partial<Selection>): Promise<Selected> {
    const { stages, order, projection } = this.#set;
    const filters = rangeFilters(this.#set, after && (toBson(after) as Mark), upTo && (toBson(upTo) as Mark));
    const ranged = [...stages, ...filters.map(($match) => ({ $match })), { $sort: ascending(order) }];
    return this.#place.guard(() => select(this.#place, { stages: ranged, order, projection, ...how }));
  }

  #marked({ marks }: Selected): Marked {
    const keys = marks.map((mark) => this.#keyOf(mark));
    const repeated = keys.find((key, index) => key === keys[index - 1]);
    if (repeated !== undefined)
      throw new FatalError(
        `${this.name} gives ${repeated} twice, so it can't be read in pages by ${this.order.join(', ')}. Read it with query(), and a key that tells the results apart`,
      );
    return { marks: marks.map((mark) => mark.map(plain)), keys };
  }

  #keyOf(mark: unknown[]): SourceKey {
    const { order, by } = this.#set;
    for (const [index, field] of order.entries()) {
      const type = typeOf(mark[index]);
      // JavaScript puts fields with such names first, and MongoDB compares objects in the order of their fields.
      if (type === 'object' && /[{,]"\d+":/.test(textOf(mark[index]))) throw this.#unreachable(mark, index, type);
      if (field === '_id' && by !== '_id') continue;
      const expected = field === by ? (this.#cursorType ??= type) : type;
      if (UNORDERED.has(type) || type !== expected) throw this.#unreachable(mark, index, expected);
    }
    return keyOf(mark);
  }

  #unreachable(mark: unknown[], index: number, expected: string): FatalError {
    const [field, type] = [this.order[index]!, typeOf(mark[index])];
    const found = type === 'null' ? `no ${field}` : `${textOf(mark[index])} as its ${field}`;
    const others = UNORDERED.has(type) || type === expected ? '' : `, where others have a value of type ${expected}`;
    return new FatalError(
      `${this.name} has a document (${textOf(mark.at(-1))}) with ${found}${others}, so it can't be read in that order. Mend it or filter it out, and run again to resume`,
    );
  }
}

/** The last field first, because that is the one which names the document. */
export function keyOf(mark: unknown[]): SourceKey {
  if (mark.length > 1) return mark.toReversed().map(textOf).join(' at ');
  const [only] = mark;
  const isWhole = (typeof only === 'number' || typeof only === 'bigint') && Number.isSafeInteger(Number(only));
  return isWhole ? Number(only) : textOf(only);
}

/** A mark shares nothing with its message, which the flow may change. */
export function plain(value: unknown): unknown {
  if (value instanceof Date) return new Date(value);
  if (typeOf(value) !== 'object') return fromBson(value ?? null);
  return fromBson(copyOf(value as Document));
}
