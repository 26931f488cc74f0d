import { randomBytes } from 'node:crypto';
import { NEVER, type Records } from '../core/store.ts';
import type { Agenda, Agendas } from './agenda.ts';

interface Edit<Item> {
  apply(items: Map<string, Item>): unknown;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/** A record starts with this many characters that are new at each write, so one that is unchanged needn't be sent again. */
const STAMP = 16;

/** Items by name, as one record that any replica changes by compare-and-set. So there is no leader. */
export class Board<Item = Agenda> {
  readonly #records: Records;
  readonly #key: string;
  readonly #onRead: (items: Map<string, Item>) => void;
  #current: Map<string, Item> = new Map();
  /** As last read or written. */
  #record: string | undefined;
  #waiting: Edit<Item>[] = [];
  #isWriting = false;

  /** `onRead` gets each version that the store is known to have had, in order. */
  constructor(records: Records, key: string, onRead: (items: Map<string, Item>) => void = () => {}) {
    this.#records = records;
    this.#key = key;
    this.#onRead = onRead;
  }

  /** As last read or written. */
  get current(): Map<string, Item> {
    return this.#current;
  }

  /** In characters. */
  get size(): number {
    return itemsIn(this.#record).length;
  }

  /**
   * Changes the latest items, durably, together with the other edits that are waiting. `edit` is called again if another
   * replica was first, so it must change nothing else. If it throws, it must not have changed them.
   */
  change<Result>(edit: (items: Map<string, Item>) => Result): Promise<Result> {
    return new Promise<unknown>((resolve, reject) => {
      this.#waiting.push({ apply: edit, resolve, reject });
      if (!this.#isWriting) void this.#writeAll();
    }) as Promise<Result>;
  }

  /** As the store has them now. It writes nothing, and is not heard by `onRead`. */
  async read(): Promise<Map<string, Item>> {
    return parse(await this.#records.get(this.#key));
  }

  async #latest(): Promise<string | undefined> {
    const stamp = this.#record?.slice(0, STAMP);
    const found = await this.#records.get(this.#key, stamp);
    return found === stamp ? this.#record : found;
  }

  async #writeAll(): Promise<void> {
    this.#isWriting = true;
    while (this.#waiting.length > 0) {
      const edits = this.#waiting.splice(0);
      await this.#write(edits).catch((error: unknown) => {
        for (const edit of edits) edit.reject(error);
      });
    }
    this.#isWriting = false;
  }

  async #write(edits: Edit<Item>[]): Promise<void> {
    for (;;) {
      const before = await this.#latest();
      const items = parse<Item>(before);
      const answers = edits.map((edit) => {
        try {
          const result = edit.apply(items);
          return () => edit.resolve(result);
        } catch (error) {
          return () => edit.reject(error);
        }
      });
      const text = JSON.stringify([...items]);
      const after = text === itemsIn(before) ? before : randomBytes(STAMP / 2).toString('hex') + text;
      if (after !== before && !(await this.#records.compareAndSet(this.#key, before, after, NEVER))) continue;
      this.#current = items;
      this.#record = after;
      this.#onRead(items);
      for (const answer of answers) answer();
      return;
    }
  }
}

function itemsIn(record: string | undefined): string {
  return record?.slice(STAMP) ?? '[]';
}

function parse<Item>(record: string | undefined): Map<string, Item> {
  return new Map(JSON.parse(itemsIn(record)) as [string, Item][]);
}

export function agendaBoard(records: Records, onRead?: (agendas: Agendas) => void): Board {
  return new Board(records, 'service/agendas', onRead);
}
