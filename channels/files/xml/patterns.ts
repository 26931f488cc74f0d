import type { Element, Name } from './elements.ts';
import { pathOf, RecordPattern } from './pattern.ts';

/** A file whose records have more shapes than these is mostly left to the parser. */
const MAX_PATTERNS = 8;
const MAX_ATTEMPTS = 64;

/** The patterns of one file's records. */
export class Patterns {
  readonly #nameOf: (tag: string) => Name;
  readonly #all: RecordPattern[] = [];
  #attempts = 0;
  /** Those that may stand in the element that was last asked about. */
  #parent: Element | undefined;
  #fitting: RecordPattern[] = [];

  constructor(nameOf: (tag: string) => Name) {
    this.#nameOf = nameOf;
  }

  within(parent: Element): readonly RecordPattern[] {
    if (parent !== this.#parent) {
      const path = pathOf(parent);
      this.#parent = parent;
      this.#fitting = this.#all.filter(({ within }) => within === path);
    }
    return this.#fitting;
  }

  learn(record: Element, text: string): void {
    if (this.#all.length === MAX_PATTERNS || ++this.#attempts > MAX_ATTEMPTS) return;
    const pattern = RecordPattern.of(record, text, this.#nameOf);
    const isSame = ({ within, expression }: RecordPattern): boolean =>
      within === pattern!.within && expression.source === pattern!.expression.source;
    if (!pattern || this.#all.some(isSame)) return;
    this.#all.push(pattern);
    this.#parent = undefined;
  }
}
