import type { Kind } from '../records/schema.ts';

/** A tag's name, with what the flow makes of it. There is one for each name, so that is worked out once. */
export interface Name {
  /** As it is written, and without its namespace prefix. */
  readonly tag: string;
  readonly local: string;
  /** Its number among the names that columns have, in any case or spacing, or else -1. */
  readonly slot: number;
  /** Whether some column looks for it within a record, and outside of one. */
  readonly isWanted: boolean;
  readonly isWantedOutside: boolean;
  /** The types of record that have this name, and the names that each must stand within, the nearest first. */
  readonly types: { kind: Kind; parents: string[] }[];
  /** The name of the start tag that last followed it. */
  next: Name | undefined;
}

/** As much of an element as a record may need. */
export class Element {
  readonly name: Name;
  readonly attributes: Record<string, string>;
  readonly parent: Element | undefined;
  /** The record that it is, or is part of. */
  record: Element | undefined;
  /** Set if it is a record. */
  kind: Kind | undefined;
  /** Those that have closed, are wanted, and are no records. */
  children: Element[] | undefined;
  hasChildren = false;
  hasRecords = false;
  text = '';
  /** Where its start tag ends, and where it does. */
  start = 0;
  end = 0;
  line = 0;
  endLine = 0;

  constructor(name: Name, attributes: Record<string, string>, parent: Element | undefined) {
    this.name = name;
    this.attributes = attributes;
    this.parent = parent;
    this.record = parent?.record;
  }

  /** Space around text is taken for layout, unless the element says otherwise. */
  content(trims: boolean): string {
    const { text } = this;
    if (!trims || text === '' || (isVisible(text.charCodeAt(0)) && isVisible(text.charCodeAt(text.length - 1))))
      return text;
    return this.attributes['xml:space'] === 'preserve' ? text : text.trim();
  }
}

/** Only for ASCII. */
function isVisible(code: number): boolean {
  return code > 32 && code < 128;
}

/** The engine's own copy of a name, as it keeps for property keys. It compares at once, and holds no file's text. */
export function interned(name: string): string {
  return Object.keys({ [name]: true })[0]!;
}

export function localName(tag: string): string {
  return tag.slice(tag.indexOf(':') + 1);
}

/** An element as plain data. */
export interface Saved {
  tag: string;
  attributes: [string, string][];
  text: string;
  hasChildren: boolean;
  line: number;
  children: Saved[];
}

/** As it was when the parser had come to `offset`. */
export function save(element: Element, offset: number): Saved {
  const { name, attributes, hasChildren, line, children = [] } = element;
  return {
    tag: name.tag,
    attributes: Object.entries(attributes),
    text: hasChildren ? '' : element.text,
    hasChildren,
    line,
    children: children.filter(({ end }) => end <= offset).map((child) => save(child, offset)),
  };
}

export function restore(saved: Saved, parent: Element | undefined, nameOf: (tag: string) => Name): Element {
  const attributes = Object.setPrototypeOf(Object.fromEntries(saved.attributes), null) as Record<string, string>;
  const element = new Element(nameOf(saved.tag), attributes, parent);
  element.text = saved.text;
  element.hasChildren = saved.hasChildren;
  element.line = saved.line;
  element.children = saved.children.map((child) => restore(child, element, nameOf));
  return element;
}
