export interface Paging {
  /** Rows past this size are left out. */
  maxBytes?: number;
  /** The statement's columns, if they are known and none of its values is a user's. That allows a faster route. */
  columns?: readonly { parse?: Parser | undefined }[] | undefined;
  /** Turns each row's cells into what is kept, while the database is still sending the next. */
  convert?: ((cells: unknown[]) => unknown) | undefined;
}

/** Collects the rows of a result until they are large enough. */
export class PageRows {
  readonly #rows: unknown[][] = [];
  #bytes = 0;
  /** Thrown inside a driver's handler, it would end the process. */
  #failure: { error: unknown } | undefined;
  readonly #maxBytes: number;
  readonly #convert: Paging['convert'];

  constructor({ maxBytes = Infinity, convert }: Paging = {}) {
    this.#maxBytes = maxBytes;
    this.#convert = convert;
  }

  get isFull(): boolean {
    return this.#bytes >= this.#maxBytes;
  }

  /** Keeps `cells`, in which each that is not null is replaced by what its column's parser makes of it. */
  add(cells: unknown[], parsers: readonly (Parser | undefined)[]): void {
    if (this.isFull) return;
    try {
      let bytes = cells.length * 8;
      for (let at = 0; at < cells.length; at++) {
        const cell = cells[at];
        const parse = parsers[at];
        if (typeof cell === 'string' || cell instanceof Uint8Array) bytes += cell.length;
        if (parse && cell !== null) cells[at] = parse(cell as never);
      }
      this.#bytes += bytes;
      this.#rows.push((this.#convert?.(cells) ?? cells) as unknown[]);
    } catch (error) {
      this.#failure ??= { error };
    }
  }

  take(): { rows: unknown[][]; bytes: number } {
    if (this.#failure) throw this.#failure.error;
    return { rows: this.#rows, bytes: this.#bytes };
  }
}

export type Parser = (cell: never) => unknown;
