import type { SaxesParser } from 'saxes';
import type { ElementShape } from './element-shape.ts';

/** The parser makes a table for each tag. Keeping the empty ones would double the work of collecting garbage. */
const NO_ATTRIBUTES = Object.create(null) as Record<string, string>;

export interface XmlHandlers {
  open: (tag: string, attributes: Record<string, string>) => void;
  text: (content: string) => void;
  close: () => void;
}

/**
 * Reports what saxes would. Most files give all their records the same markup, so an element that has a known shape is
 * found by one pattern, in a fraction of the time. saxes gets the rest, which is well-formed only if the whole is.
 */
export class XmlParser {
  readonly #saxes: SaxesParser;
  readonly #handlers: XmlHandlers;
  /** What saxes has had, how deep it is, and where it has last closed an element. */
  #written = 0;
  #depth = 0;
  #closedAt = -1;
  /** What it has not had. */
  #characters = 0;
  #lines = 0;
  #isMatching = false;

  /** Nothing is reported of `start`. */
  constructor(saxes: SaxesParser, start: string, depth: number, handlers: XmlHandlers) {
    this.#saxes = saxes.write(start);
    this.#handlers = handlers;
    this.#written = start.length;
    this.#depth = depth;
    let hasAttributes = false;
    saxes.on('attribute', () => (hasAttributes = true));
    saxes.on('opentag', ({ name, attributes }) => {
      this.#depth++;
      handlers.open(name, hasAttributes ? (attributes as Record<string, string>) : NO_ATTRIBUTES);
      hasAttributes = false;
    });
    saxes.on('closetag', () => {
      this.#depth--;
      this.#closedAt = saxes.position;
      handlers.close();
    });
    saxes.on('text', handlers.text);
    saxes.on('cdata', handlers.text);
  }

  /** Holds only within a handler, or after a failure. */
  get position(): number {
    return this.#characters + (this.#isMatching ? this.#written : this.#saxes.position);
  }

  /** Whether the element that a handler is told of has the shape. */
  get isMatching(): boolean {
    return this.#isMatching;
  }

  get line(): number {
    return this.#lines + this.#saxes.line;
  }

  /** Null ends the document. */
  write(piece: string | null, shape: ElementShape | undefined): void {
    if (!shape || piece === null) return this.#parse(piece);
    // While elements have other shapes, saxes gets more and more at a time.
    for (let at = 0, stride = 0; at < piece.length; stride = 2 * stride + shape.endTag.length) {
      const start = this.#closedAt === this.#written && this.#depth > 0 ? this.#match(shape, piece, at) : at;
      if (start > at) stride = 0;
      const tagAt = piece.indexOf(shape.endTag, start + stride);
      at = tagAt < 0 ? piece.length : tagAt + shape.endTag.length;
      this.#parse(piece.slice(start, at));
    }
  }

  #parse(text: string | null): void {
    this.#written += text?.length ?? 0;
    this.#saxes.write(text);
  }

  /** Reports the elements that have the shape. Returns where they end. */
  #match({ pattern, steps }: ElementShape, piece: string, start: number): number {
    const handlers = this.#handlers;
    this.#isMatching = true;
    pattern.lastIndex = start;
    for (let holes; (holes = pattern.exec(piece)); start = pattern.lastIndex) {
      let [before, next] = [this.#characters, 1];
      const linesBefore = this.#lines;
      for (const { kind, text, attributes: names, characters, lines } of steps) {
        const attributes = names.length === 0 ? NO_ATTRIBUTES : (Object.create(null) as Record<string, string>);
        for (const name of names) before += (attributes[name] = holes[next++]!).length;
        const content = kind === 'hole' ? holes[next++]! : text;
        if (kind === 'hole') before += content.length;
        this.#characters = before + characters;
        this.#lines = linesBefore + lines;
        if (kind === 'open') handlers.open(text, attributes);
        else if (kind === 'close') handlers.close();
        else handlers.text(content);
      }
    }
    this.#isMatching = false;
    return start;
  }
}
