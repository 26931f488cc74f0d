import { escapePattern } from '../records/escape-pattern.ts';
import type { Kind } from '../records/schema.ts';
import { Element, type Name } from './elements.ts';

const TAG = /([^<]*)<(\/?)([^\s/>!?]+)((?:\s+[^\s=]+\s*=\s*(?:"[^"]*"|'[^']*'))*)(\s*\/?>)/gy;

const ATTRIBUTE = /(\s+([^\s=]+)\s*=\s*)(["']).*?\3/gs;

/** Characters that mean only themselves wherever they stand, and that end no line. */
const PLAIN = String.raw`^<&\]\0-\x1f\ufffe\uffff`;

/** Larger records gain nothing, as their patterns take long to compile. */
const MAX_TAGS = 1000;

/**
 * Most files repeat the same markup for each record. Once the parser has accepted a record, one with the same tags and
 * only plain text in them is well-formed too, and a regular expression reads it several times as fast.
 */
export class RecordPattern {
  readonly kind: Kind;
  /** The names of the elements that it stands in. */
  readonly within: string;
  /** Sticky. It matches the space before a record too. */
  readonly expression: RegExp;
  /** How many line breaks there are up to the end of its start tag, and in all. */
  readonly linesBefore: number;
  readonly lines: number;
  /** All the records that it matches take turns in these elements. */
  readonly #root: Element;
  readonly #slots: Parts['slots'];

  private constructor(record: Element, parts: Parts) {
    this.kind = record.kind!;
    this.within = pathOf(record.parent);
    this.expression = new RegExp(parts.source, 'y');
    this.linesBefore = countLines(parts.source.slice(0, parts.source.indexOf('>')));
    this.lines = countLines(parts.source);
    this.#root = parts.root;
    this.#slots = parts.slots;
  }

  /** `text` is the record and the space before it. Undefined if that has more than elements with text or children. */
  static of(record: Element, text: string, nameOf: (tag: string) => Name): RecordPattern | undefined {
    const parts = text.includes('xml:space') ? undefined : partsOf(text, nameOf);
    return parts && new RecordPattern(record, parts);
  }

  /** The record of a match, valid until the next call. */
  fill(match: RegExpExecArray, parent: Element | undefined, end: number): Element {
    const slots = this.#slots;
    for (let at = 0; at < slots.length; at++) {
      const { element, attribute } = slots[at]!;
      if (attribute === undefined) element.text = match[at + 1]!;
      else element.attributes[attribute] = match[at + 1]!;
    }
    this.#root.parent = parent;
    this.#root.end = end;
    return this.#root;
  }
}

interface Parts {
  source: string;
  root: Element;
  /** For each group of the expression, whose text or attribute it is. */
  slots: { element: Element; attribute: string | undefined }[];
}

function partsOf(text: string, nameOf: (tag: string) => Name): Parts | undefined {
  const tags = [...text.matchAll(TAG)];
  if (tags.length > MAX_TAGS) return undefined;
  const slots: Parts['slots'] = [];
  let source = '';
  let current: Element | undefined;
  for (const { 0: whole, 1: before, 2: slash, 3: tag, 4: attributes, 5: closing, index } of tags) {
    if (slash && current && !current.hasChildren) {
      source += `([${PLAIN}]*)`;
      slots.push({ element: current, attribute: undefined });
    } else if (/^[ \t\r\n]*$/.test(before!)) {
      source += before;
    } else {
      return undefined;
    }
    source += escapePattern(`<${slash}${tag}`);
    if (!slash) {
      const element = new Element(nameOf(tag!), Object.create(null) as Record<string, string>, current);
      if (current) {
        (current.children ??= []).push(element);
        current.hasChildren = true;
      }
      current = element;
    }
    for (const [, start, attribute, quote] of attributes!.matchAll(ATTRIBUTE)) {
      source += `${escapePattern(start!)}${quote}([${PLAIN}${quote}]*)${quote}`;
      slots.push({ element: current!, attribute });
    }
    source += closing;
    if (!slash && !closing!.endsWith('/>')) continue;
    if (!current?.parent)
      return current && index + whole.length === text.length ? { source, root: current, slots } : undefined;
    current = current.parent;
  }
  return undefined;
}

export function pathOf(element: Element | undefined): string {
  return element ? `${pathOf(element.parent)}/${element.name.tag}` : '';
}

function countLines(text: string): number {
  return text.split(/\r\n?|\n/).length - 1;
}
