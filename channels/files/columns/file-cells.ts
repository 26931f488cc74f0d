import { CellReader, type Reading } from './cell-reader.ts';
import type { Settled } from './column-spelling.ts';
import type { Column } from './columns.ts';
import type { DateOrder } from './dates.ts';
import type { DecimalMark } from './numbers.ts';

export interface CellSettings {
  trim?: boolean;
  nulls: string[];
  decimalMark: DecimalMark | undefined;
  dateOrder: DateOrder | undefined;
}

/** What cells have settled, by record type and column. */
export type Conventions = Record<string, Settled>;

/** The cell readers of one file. */
export class FileCells {
  readonly #settings: CellSettings;
  readonly #known: Conventions;
  readonly #reading: Reading;
  readonly #readers = new Map<string, CellReader>();

  constructor(settings: CellSettings, known: Conventions = {}) {
    this.#settings = settings;
    this.#known = known;
    this.#reading = {
      mode: 'read',
      failure: undefined,
      suspectsComma: false,
      trim: settings.trim ?? true,
      nulls: new Set(settings.nulls),
    };
  }

  get conventions(): Conventions {
    const conventions: Conventions = {};
    for (const [key, { spelling }] of this.#readers) if (spelling?.settled) conventions[key] = spelling.settled;
    return conventions;
  }

  /** For the readers that are made from now on, `1.234` is ambiguous until its column settles it. */
  suspectComma(): void {
    this.#reading.suspectsComma = true;
  }

  readerOf(recordType: string, column: Column): CellReader {
    const key = `${recordType}/${column.name}`;
    const convention = column.type === 'date' ? this.#settings.dateOrder : this.#settings.decimalMark;
    const reader = new CellReader(column, this.#reading, convention ? { convention, isSure: true } : this.#known[key]);
    if (reader.spelling) this.#readers.set(key, reader);
    return reader;
  }

  /** Lets each column that is still unsettled learn from the records that `make` makes. */
  observe(make: () => void): void {
    this.#inMode('observe', make);
    for (const { spelling } of this.#readers.values()) spelling!.endLookAhead();
  }

  /** Meanwhile a bad cell doesn't throw, which costs as much as reading ten records. Call `takeFailure` after each record. */
  noting<T>(make: () => T): T {
    return this.#inMode('note', make);
  }

  /** The error of the first bad cell since the last call. */
  takeFailure(): unknown {
    const { failure } = this.#reading;
    this.#reading.failure = undefined;
    return failure;
  }

  /** Makes a bad record again, such that only the use of a bad cell throws. */
  salvage(make: () => unknown): unknown {
    return new Proxy(this.#inMode('forgive', make) as Record<string, unknown>, {
      get(row, name: string) {
        if (row[name] instanceof Error) throw row[name];
        return row[name];
      },
    });
  }

  #inMode<T>(mode: Reading['mode'], act: () => T): T {
    const before = this.#reading.mode;
    this.#reading.mode = mode;
    try {
      return act();
    } finally {
      this.#reading.mode = before;
    }
  }
}
