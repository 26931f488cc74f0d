import { FatalError } from 'millrace';
import { messageOf, show } from 'millrace/kit';
import type { SaxesParser } from 'saxes';
import type { FileCells } from '../columns/file-cells.ts';
import { MAX_DEPTH, type Scanner, tooLong } from '../records/scanner.ts';
import { MAX_RECORD, type TextStream } from '../text-stream.ts';
import { type ElementShape, shapeOf } from './element-shape.ts';
import { Element, type Name, restore, save, type Saved } from './elements.ts';
import { namer } from './names.ts';
import { recordMaker, slotsOf, type ValueSettings, type XmlKind } from './values.ts';
import { XmlParser } from './xml-parser.ts';

/** The place after an end tag. A new parser is brought there by start tags for the elements that are open. */
export interface XmlState {
  /** The outermost first. */
  open: Saved[];
  isStarted: boolean;
  hasRecords: boolean;
  /** The names of some elements with text that belong to no record. */
  others: string[];
}

export interface XmlReading extends ValueSettings {
  kinds: XmlKind[];
  allowEmpty: boolean;
}

/** How much text is parsed at a time, so that little is parsed beyond a page. */
const PIECE = 8 * 1024;

/** How much text a new parser may have to read again. */
const MAX_REREAD = 2048;

const PARSING = { position: false, defaultXMLVersion: '1.0', forceXMLVersion: true } as const;

/** How many elements around the records may be kept for columns. They are part of each checkpoint. */
const MAX_KEPT = 10_000;

/** A shape is taken once this many records have had another, and again each time that number has doubled. */
const FIRST_SHAPE = 32;

/** saxes checks that the text is well-formed. It never loads a DTD, and knows no entities but XML's own five. */
export class XmlScanner implements Scanner<Element, XmlState> {
  state: XmlState;
  readonly #text: TextStream;
  readonly #Parser: typeof SaxesParser;
  readonly #reading: XmlReading;
  readonly #nameOf: (tag: string) => Name;
  readonly #makers: ((record: Element) => unknown)[];
  readonly #found: Element[] = [];
  readonly #others: Set<string>;
  #parser!: XmlParser;
  #shape: ElementShape | undefined;
  #misfits = 0;
  #shapeAt = FIRST_SHAPE;
  /** The last element that has ended, if it is part of no record but one that holds others. */
  #passed: Element | undefined;
  #current: Element | undefined;
  #depth = 0;
  /** Where the buffer starts, and how far it has been read. */
  #consumed = 0;
  #fed = 0;
  /** The lines before the parser's first. */
  #linesBefore = 0;
  #fault: FatalError | undefined;

  private constructor(
    text: TextStream,
    cells: FileCells,
    state: XmlState,
    reading: XmlReading,
    Parser: typeof SaxesParser,
  ) {
    this.state = state;
    this.#text = text;
    this.#Parser = Parser;
    this.#reading = reading;
    const slots = slotsOf(reading.kinds);
    this.#nameOf = namer(reading.kinds, slots);
    this.#makers = reading.kinds.map((kind) => recordMaker(kind, cells, reading, slots));
    this.#others = new Set(state.others);
    this.#startParser();
  }

  static async open(
    text: TextStream,
    cells: FileCells,
    state: XmlState | undefined,
    reading: XmlReading,
  ): Promise<XmlScanner> {
    const saxes = await import('saxes');
    const start = { open: [], isStarted: false, hasRecords: false, others: [] };
    return new XmlScanner(text, cells, state ?? start, reading, saxes.SaxesParser);
  }

  scan(max: number): Element[] {
    const { buffer } = this.#text;
    while (this.#found.length < max && !this.#fault && this.#fed < this.#consumed + buffer.length) {
      const start = this.#fed - this.#consumed;
      // The parser reads a copy faster than a slice, which only points into the buffer.
      const piece = structuredClone(buffer.slice(start, start + PIECE));
      this.#fed += piece.length;
      this.#feed(piece);
      if (this.#misfits >= this.#shapeAt) this.#learnShape();
    }
    if (this.#fault && this.#found.length === 0) throw this.#fault;
    return this.#found.slice(0, max);
  }

  make(element: Element): unknown {
    return this.#makers[element.kind!.index]!(element);
  }

  /** The text of a record that holds others has been consumed with them. */
  raw({ name, start, end, hasRecords }: Element): string {
    if (hasRecords) return `<${name.tag}>…</${name.tag}>`;
    const { buffer } = this.#text;
    return buffer.slice(buffer.lastIndexOf('<', start - this.#consumed - 1), end - this.#consumed);
  }

  stateFor(element: Element): XmlState {
    return { open: openAround(element), isStarted: element.parent !== undefined, hasRecords: true, others: [] };
  }

  consume(last: Element | undefined): void {
    const text = this.#text;
    const upTo = last ?? this.#passed;
    if (upTo && upTo.end > this.#consumed) {
      const { end, endLine } = upTo;
      const taken = this.#found.splice(0, this.#found.indexOf(upTo) + 1);
      const open = openAround(upTo);
      const hasRecords = this.state.hasRecords || taken.some(({ kind }) => kind!.role === 'data');
      this.state = { open, isStarted: true, hasRecords, others: hasRecords ? [] : [...this.#others] };
      text.consume(end - this.#consumed, endLine - text.line);
      this.#consumed = end;
      // A parser stores each new name and text in itself, which V8 makes costly once the parser has grown old.
      if (last && this.#found.length === 0 && this.#fed - end <= MAX_REREAD && !this.#fault) this.#startParser();
    }
    if (!last && text.isAtEnd) this.#finish();
  }

  end(): void {
    const { hasRecords, others } = this.state;
    if (hasRecords || others.length === 0 || this.#reading.allowEmpty) return;
    const wanted = this.#reading.kinds
      .filter(({ role }) => role === 'data')
      .map(({ selector }) => selector.element.join('/'));
    throw new FatalError(
      `${this.#text.name} has no element ${wanted.map(show).join(' or ')}, but has ${others.map(show).join(', ')}. If it may have no records, set allowEmpty: true`,
    );
  }

  /** A new parser, at the start of the buffer. */
  #startParser(): void {
    const { open, isStarted } = this.state;
    const tags = open.map(({ tag }) => `<${tag}>`).join('') || (isStarted ? '<ended/>' : '');
    this.#parser = new XmlParser(this.#newSaxes(), tags, open.length, {
      open: (tag, attributes) => this.#open(tag, attributes),
      text: (content) => this.#addText(content),
      close: () => this.#close(),
    });
    this.#consumed = this.#fed = tags.length;
    this.#linesBefore = this.#text.line - 1;
    this.#current = this.#passed = undefined;
    this.#depth = 0;
    for (const saved of open) {
      this.#enter(restore(saved, this.#current, this.#nameOf));
      this.#current!.hasRecords = true;
    }
  }

  #newSaxes(): SaxesParser {
    return new this.#Parser(PARSING) as SaxesParser;
  }

  #learnShape(): void {
    const [before, last] = this.#found.slice(-2);
    if (!last || last.end - before!.end > PIECE / 2) return;
    const example = this.#text.buffer.slice(before!.end - this.#consumed, last.end - this.#consumed);
    this.#shape = shapeOf(example, this.#newSaxes()) ?? this.#shape;
    this.#shapeAt = 2 * this.#misfits;
  }

  /** Takes what follows the root. */
  #finish(): void {
    const text = this.#text;
    const current = this.#current;
    if (current) throw this.#faultAt(`the file ends within <${current.name.tag}>, so it may be cut off`);
    if (!this.state.isStarted && text.buffer.trim() === '') throw new FatalError(`${text.name} is empty`);
    if (text.buffer === '') return;
    const line = this.#line;
    this.#feed(null);
    if (this.#fault) throw this.#fault;
    this.#consumed += text.buffer.length;
    text.consume(text.buffer.length, line - text.line);
  }

  #feed(piece: string | null): void {
    try {
      this.#parser.write(piece, this.#shape);
    } catch (error) {
      // The parser reports the end of an element before it sees that the end tag is another's.
      if (this.#found.at(-1)?.end === this.#parser.position) this.#found.pop();
      this.#fault = error instanceof FatalError ? error : this.#faultAt(explain(error));
    }
  }

  #open(tag: string, attributes: Record<string, string>): void {
    const parent = this.#current;
    if (this.#depth === MAX_DEPTH) throw this.#faultAt(`it is nested deeper than the limit of ${MAX_DEPTH} levels`);
    const element = new Element(this.#nameOf(tag), attributes, parent);
    if (parent) parent.hasChildren = true;
    this.#enter(element);
    if (element.kind) {
      element.start = this.#parser.position;
      element.line = this.#line;
      for (let outer = parent; outer && !outer.hasRecords; outer = outer.parent) outer.hasRecords = true;
    }
  }

  #enter(element: Element): void {
    this.#current = element;
    this.#depth++;
    for (const { kind, parents } of element.name.types) {
      if (!standsWithin(element, parents, kind)) continue;
      element.kind = kind;
      element.record = element;
      return;
    }
  }

  #addText(content: string): void {
    const element = this.#current;
    if (element && (!element.hasChildren || isWhole(element))) element.text += content;
  }

  #close(): void {
    const element = this.#current!;
    const { name, parent, record, kind } = element;
    this.#current = parent;
    this.#depth--;
    element.end = this.#parser.position;
    if (kind) {
      if (!element.hasRecords && element.end - element.start > MAX_RECORD) throw tooLong(this.#text, element.line);
      element.endLine = this.#line;
      this.#found.push(element);
      if (!this.#parser.isMatching) this.#misfits++;
      return;
    }
    if (parent && (record ? name.isWanted || isWhole(element) : name.isWantedOutside)) {
      const count = (parent.children ??= []).push(element);
      if (count > MAX_KEPT && (!record || parent.hasRecords))
        throw this.#faultAt(`the columns would need more than ${MAX_KEPT} <${name.tag}> from around the records`);
    }
    if (record && !record.hasRecords) return;
    element.endLine = this.#line;
    this.#passed = element;
    if (!record && !this.state.hasRecords && this.#others.size < 20 && holdsData(element))
      for (const { name: other } of parent?.parent ? [parent, element] : [element]) this.#others.add(other.local);
  }

  get #line(): number {
    return this.#linesBefore + this.#parser.line;
  }

  #faultAt(message: string): FatalError {
    return new FatalError(`${this.#text.name} line ${this.#line}: ${message}`);
  }
}

/** Within a record of its own type, an element is part of that. */
function standsWithin(element: Element, parents: readonly string[], kind: unknown): boolean {
  let outer = element.parent;
  for (const name of parents) {
    if (outer?.name.local !== name) return false;
    outer = outer.parent;
  }
  for (outer = element.record; outer; outer = outer.parent?.record) if (outer.kind === kind) return false;
  return true;
}

/** Whether it is part of a record that has no columns, and so keeps all. */
function isWhole({ record }: Element): boolean {
  return record !== undefined && record.kind!.columns === undefined;
}

function holdsData({ hasChildren, text, attributes, parent }: Element): boolean {
  return !hasChildren && (text.trim() !== '' || (parent !== undefined && Object.keys(attributes).length > 0));
}

function explain(error: unknown): string {
  const message = messageOf(error).replace(/\.$/, '');
  return message === 'undefined entity'
    ? 'it has an entity other than &amp; &lt; &gt; &quot; &apos; and numbered ones. Entities from a DTD are never expanded'
    : `it is not well-formed XML: ${message}`;
}

/** The elements that are open at the end of this one, outermost first. */
function openAround(element: Element): Saved[] {
  const open: Saved[] = [];
  for (let { parent } = element; parent; { parent } = parent) open.unshift(save(parent, element.end));
  return open;
}
