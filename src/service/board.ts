import { NEVER, type Records } from '../core/store.ts';
import type { Agenda, Agendas } from './agenda.ts';

const KEY = 'service/agendas';

interface Edit {
  apply(agendas: Agendas): unknown;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/** The agendas, as one record that any replica changes by compare-and-set. So there is no leader. */
export class Board {
  readonly #records: Records;
  readonly #onRead: (agendas: Agendas) => void;
  #current: Agendas = new Map();
  #size = 0;
  #waiting: Edit[] = [];
  #isWriting = false;

  /** `onRead` gets each version that the store is known to have had, in order. */
  constructor(records: Records, onRead: (agendas: Agendas) => void = () => {}) {
    this.#records = records;
    this.#onRead = onRead;
  }

  /** As last read or written. */
  get current(): Agendas {
    return this.#current;
  }

  /** In characters. */
  get size(): number {
    return this.#size;
  }

  /**
   * Changes the latest agendas, durably, together with the other edits that are waiting. `edit` is called again if another
   * replica was first, so it must change nothing else. If it throws, it must not have changed them.
   */
  change<Result>(edit: (agendas: Agendas) => Result): Promise<Result> {
    return new Promise<unknown>((resolve, reject) => {
      this.#waiting.push({ apply: edit, resolve, reject });
      if (!this.#isWriting) void this.#writeAll();
    }) as Promise<Result>;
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

  async #write(edits: Edit[]): Promise<void> {
    for (;;) {
      const before = await this.#records.get(KEY);
      const agendas = new Map(JSON.parse(before ?? '[]') as [string, Agenda][]);
      const answers = edits.map((edit) => {
        try {
          const result = edit.apply(agendas);
          return () => edit.resolve(result);
        } catch (error) {
          return () => edit.reject(error);
        }
      });
      const after = JSON.stringify([...agendas]);
      if (after !== before && !(await this.#records.compareAndSet(KEY, before, after, NEVER))) continue;
      this.#current = agendas;
      this.#size = after.length;
      this.#onRead(agendas);
      for (const answer of answers) answer();
      return;
    }
  }
}
