import type { Page, Reader } from 'millrace';
import { HttpError } from '../status.ts';
import { digestOf } from './digest.ts';
import type { Endpoint } from './endpoint.ts';
import { type Allowance, openWalk } from './open-walk.ts';
import { idOf, keyText } from './record-key.ts';
import type { Place, Step, Token, Walk } from './walk.ts';

export interface ListPosition extends Place {
  /** The page to go on with, or null after the last. */
  token: Token;
  /** How many records have been delivered. */
  count: number;
  /** How many of that page's records have been delivered, where nothing tells them apart. */
  skip?: number;
  /** Set where the page is too long to name its records, so that `skip` counts them all. */
  isCounted?: boolean;
  /** The names of delivered records that the page may have. They find the place in it even if it has shifted. */
  delivered?: string[];
}

/** Keeps a position small where one page has a whole list. */
const MOST_NAMES = 2000;

/** Reads a list once. After an error, it can be read again, and goes on from the last page that it gave. */
export class ListReader implements Reader<unknown, ListPosition> {
  readonly #endpoint: Endpoint;
  readonly #allowance: Allowance;
  readonly #showsKeys: boolean;
  #position: ListPosition;
  readonly #names = new WeakMap<object, string>();
  #walk: Walk | undefined;
  /** The page in hand, and those of its records that are still to be delivered. */
  #open: { step: Step; rest: readonly unknown[] } | undefined;

  constructor(endpoint: Endpoint, allowance: Allowance, showsKeys: boolean, position: ListPosition | undefined) {
    this.#endpoint = endpoint;
    this.#allowance = allowance;
    this.#showsKeys = showsKeys;
    this.#position = position ?? { token: undefined, count: 0 };
  }

  async read(max: number): Promise<Page<unknown, ListPosition> | 'end'> {
    if (this.#position.token === null) return 'end';
    try {
      this.#walk ??= openWalk(this.#endpoint, this.#allowance, this.#position);
      const { step, rest } = this.#open ?? this.#undelivered(await this.#walk.next());
      const values = rest.slice(0, max);
      const keys = values.map((value, index) => this.#keyOf(value, this.#position.count + index + 1));
      this.#open = rest.length > max ? { step, rest: rest.slice(max) } : undefined;
      this.#position = { ...this.#positionAfter(step, values), largest: step.largest };
      if (this.#position.token === null) this.close();
      const bytes = (step.reply.bytes * values.length) / (step.reply.items.length || 1);
      return { values, keys, position: this.#position, bytes };
    } catch (error) {
      this.close();
      const { token } = this.#position;
      if (error instanceof HttpError && token !== undefined && !('first' in this.#endpoint.settings.paginate))
        error.message += '. If its page token has expired, start over with --new-instance';
      throw error;
    }
  }

  close(): void {
    this.#walk?.close();
    this.#walk = this.#open = undefined;
  }

  #undelivered(step: Step): { step: Step; rest: readonly unknown[] } {
    let { skip = 0 } = this.#position;
    const delivered = new Set(this.#position.delivered);
    if (skip === 0 && delivered.size === 0) return { step, rest: step.items };
    const rest = step.items.filter((item) => {
      const name = this.#nameOf(item);
      if (name === undefined) return skip-- <= 0;
      return !delivered.has(name) && (!this.#position.isCounted || skip-- <= 0);
    });
    return { step, rest };
  }

  #positionAfter(step: Step, values: unknown[]): ListPosition {
    const { skip = 0, delivered: before = [] } = this.#position;
    const count = this.#position.count + values.length;
    const stays = this.#open !== undefined || step.loops;
    // With a key, a record that has shifted from one page to the next is not delivered again.
    const mayRepeat = step.overlaps || (this.#endpoint.settings.key && step.next !== null);
    if (!stays && !mayRepeat) return { token: step.next, count };
    const isCounted = this.#position.isCounted ?? step.items.length > MOST_NAMES;
    const named = stays ? (isCounted ? [] : values) : step.items.slice(-MOST_NAMES);
    const names = named.flatMap((value) => this.#nameOf(value) ?? []);
    if (stays) {
      const passed = step.loops ? step.next : undefined;
      const unnamed = values.length - names.length;
      return { token: step.token, count, skip: skip + unnamed, isCounted, delivered: [...before, ...names], passed };
    }
    const isWhole = step.items.length === step.reply.items.length && names.length > 0;
    return { token: step.next, count, delivered: isWhole ? names : [...new Set([...before, ...names])] };
  }

  /** An `id` alone may not be unique, so without a declared key only an equal record is the same one. */
  #nameOf(record: unknown): string | undefined {
    const { key } = this.#endpoint.settings;
    if (key)
      return keyText(
        this.#endpoint.ask('key', () => key(record)),
        this.#endpoint.name,
      );
    const id = idOf(record);
    if (id === undefined || id === null) return undefined;
    const name = this.#names.get(record as object) ?? `${keyText(id, this.#endpoint.name)}#${digestOf(record)}`;
    this.#names.set(record as object, name);
    return name;
  }

  #keyOf(record: unknown, ordinal: number): string | number {
    const { settings, name } = this.#endpoint;
    if (this.#showsKeys || settings.key) return this.#nameOf(record) ?? `${ordinal}#${digestOf(record)}`;
    // It only names a place, for which the id is of more use than a digest.
    const id = idOf(record);
    return id === undefined || id === null ? ordinal : `${keyText(id, name)}#${ordinal}`;
  }
}
