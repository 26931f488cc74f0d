import type { Ledger } from '../core/chunk.ts';
import { decode, encode, Encoded } from '../core/codec.ts';
import type { StageState, StateEntry } from '../core/component.ts';
import { after } from '../core/keyspace.ts';
import type { State } from '../core/store.ts';

interface Uncommitted {
  value: string | undefined;
  ledger: Ledger;
}

/** A stage's keys in the store, seen through the writes of its chunks that are still on their way. */
export class OverlaidState implements StageState {
  readonly #store: State;
  readonly #prefix: string;
  /** The newest write of each key. It leaves when its chunk commits, so credits bound this map. */
  readonly #uncommitted = new Map<string, Uncommitted>();
  #lastLedger: Ledger | undefined;

  constructor(store: State, prefix: string) {
    this.#store = store;
    this.#prefix = prefix;
  }

  async get<V>(keys: readonly string[]): Promise<(V | undefined)[]> {
    if (keys.length === 0) return [];
    const full = keys.map((key) => this.#prefix + key);
    // Noted before the read, in which a commit may take them from the map.
    const newer = full.map((key) => this.#uncommitted.get(key));
    const stored = await this.#store.get(full.filter((_, index) => !newer[index]));
    let next = 0;
    return newer.map((write) => {
      const text = write ? write.value : stored[next++];
      return text === undefined ? undefined : (decode(text) as V);
    });
  }

  async scan<V>(from: string, to: string, limit: number): Promise<StateEntry<V>[]> {
    const range = { from: this.#prefix + from, to: this.#prefix + to };
    const newer = new Map<string, string | undefined>();
    for (const [key, { value }] of this.#uncommitted) if (key >= range.from && key < range.to) newer.set(key, value);

    for (let asked = limit; ; asked *= 4) {
      const stored = await this.#store.scan(range, asked);
      const last = stored.at(-1)?.key;
      const entries = stored.filter(({ key }) => !newer.has(key));
      // Beyond the last key read, the store may hold keys that come before the newer ones.
      for (const [key, value] of newer)
        if (value !== undefined && (last === undefined || key <= last)) entries.push({ key, value });
      if (entries.length > 0 || last === undefined) {
        return entries
          .toSorted((a, b) => (a.key < b.key ? -1 : 1))
          .slice(0, limit)
          .map(({ key, value }) => ({
            key: key.slice(this.#prefix.length),
            value: decode(value) as V,
            bytes: value.length,
          }));
      }
      range.from = after(last);
    }
  }

  set(ledger: Ledger, key: string, value: unknown): void {
    this.#write(ledger, this.#prefix + key, value instanceof Encoded ? value.text : encode(value));
  }

  delete(ledger: Ledger, key: string): void {
    this.#write(ledger, this.#prefix + key, undefined);
  }

  #write(ledger: Ledger, key: string, value: string | undefined): void {
    ledger.changes.set(key, value);
    this.#uncommitted.set(key, { value, ledger });
    if (ledger === this.#lastLedger) return;
    this.#lastLedger = ledger;
    ledger.onCommit.push(() => {
      for (const written of ledger.changes.keys()) {
        if (this.#uncommitted.get(written)?.ledger === ledger) this.#uncommitted.delete(written);
      }
    });
  }
}
