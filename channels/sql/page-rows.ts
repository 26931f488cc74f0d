/** Collects the rows of a result until they are large enough. */
export class PageRows {
  readonly rows: unknown[][] = [];
  bytes = 0;
  readonly #maxBytes: number;

  constructor(maxBytes: number = Infinity) {
    this.#maxBytes = maxBytes;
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
    this.rows.push(cells);
  }
}

export type Parser = (cell: never) => unknown;
