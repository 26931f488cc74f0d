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
  readonly rows: unknown[][] = [];
  bytes = 0;
  readonly #maxBytes: number;
  readonly #convert: Paging['convert'];

  constructor({ maxBytes = Infinity, convert }: Paging = {}) {
    this.#maxBytes = maxBytes;
    this.#convert = convert;
  }

  get isFull(): boolean {
    return this.bytes >= this.#maxBytes;
  }

  /** Keeps `cells`, in which each that is not null is replaced by what its column's parser makes of it. */
  add(cells: unknown[], parsers: readonly (Parser | undefined)[]): void {
    if (this.isFull) return;
    for (let at = 0; at < cells.length; at++) {
      const cell = cells[at];
      const parse = parsers[at];
      this.bytes += typeof cell === 'string' || cell instanceof Uint8Array ? cell.length + 8 : 8;
      if (parse && cell !== null) cells[at] = parse(cell as never);
    }
    this.rows.push((this.#convert?.(cells) ?? cells) as unknown[]);
  }
}

export type Parser = (cell: never) => unknown;
