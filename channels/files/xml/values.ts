import { RecordError } from 'millrace';
import { show } from 'millrace/kit';
import { objectMaker } from '../../object-maker.ts';
import type { CellReader } from '../columns/cell-reader.ts';
import { type Column, simplify } from '../columns/columns.ts';
import type { FileCells } from '../columns/file-cells.ts';
import { type Kind, tagFields } from '../records/schema.ts';
import { type Element, localName } from './elements.ts';
import { attributeOf, type Path, select } from './paths.ts';

export type XmlColumn = Column & { from: Path | undefined };

export type XmlKind = Kind<XmlColumn, { element: string[] }>;

/** An element with no declared columns. Attributes are under `@name`, and text beside them under `#text`. */
export interface XmlObject {
  [name: string]: string | XmlObject | (string | XmlObject)[] | undefined;
}

export interface ValueSettings {
  trim: boolean;
  lists: string[];
}

/** Numbers the simple names by which columns look for a child. */
export function slotsOf(kinds: readonly XmlKind[]): Map<string, number> {
  const columns = kinds.flatMap((kind) => kind.columns ?? []);
  const names = new Set(columns.filter(({ from }) => !from).map(({ name }) => simplify(name)));
  return new Map([...names].map((name, slot) => [name, slot]));
}

export function recordMaker(
  kind: XmlKind,
  cells: FileCells,
  settings: ValueSettings,
  slots: ReadonlyMap<string, number>,
): (record: Element) => unknown {
  const { columns } = kind;
  if (!columns) return (record) => objectOf(record, settings);
  const fields = columns.map((column) => new Field(column, cells.readerOf(kind.name, column), settings.trim));
  const code = columns.map(({ name, from }, index) => {
    const call = from ? 'readAtPath(record)' : `readByName(record, named[${slots.get(simplify(name))}])`;
    return [name, `helpers[${index}].${call}`] as const;
  });
  const build = objectMaker<[Element, Named[]]>([...tagFields(kind), ...code], fields, 'record, named');
  return (record) => build(record, childrenBySlot(record, slots.size));
}

/** A record's child with some name, or the name of the second if there are several. */
type Named = Element | string | undefined;

function childrenBySlot({ children }: Element, count: number): Named[] {
  const named = Array<Named>(count);
  if (!children) return named;
  for (const child of children) {
    const { slot, local } = child.name;
    if (slot < 0) continue;
    const earlier = named[slot];
    if (typeof earlier !== 'string') named[slot] = earlier ? local : child;
  }
  return named;
}

class Field {
  readonly #path: Path | undefined;
  readonly #simple: string;
  readonly #reader: CellReader;
  readonly #trims: boolean;

  constructor({ name, from }: XmlColumn, reader: CellReader, trims: boolean) {
    this.#path = from;
    this.#simple = simplify(name);
    this.#reader = reader;
    this.#trims = trims;
  }

  readAtPath(record: Element): unknown {
    const path = this.#path!;
    const { attribute } = path;
    const elements = select(record, path);
    const found = attribute ? elements.filter((element) => attributeOf(element, attribute) !== undefined) : elements;
    if (found.length === 0) return this.#reader.readAbsent();
    if (found.length > 1) return this.#refuseSeveral(path.text);
    return attribute ? this.#reader.read(attributeOf(found[0]!, attribute)!) : this.#readElement(found[0]!);
  }

  /** The child, or else the attribute, that has the column's name in any case or spacing. */
  readByName({ attributes }: Element, child: Named): unknown {
    if (typeof child === 'string') return this.#refuseSeveral(child);
    if (child) return this.#readElement(child);
    const exact = attributes[this.#reader.column.name];
    if (exact !== undefined) return this.#reader.read(exact);
    for (const tag in attributes) if (simpleName(tag) === this.#simple) return this.#reader.read(attributes[tag]!);
    return this.#reader.readAbsent();
  }

  #readElement(element: Element): unknown {
    const reader = this.#reader;
    if (!element.hasChildren) return reader.read(element.content(this.#trims));
    const { name } = reader.column;
    return reader.failed(new RecordError(`${name} holds elements, not text. Name one of them with the column's from`));
  }

  #refuseSeveral(path: string): unknown {
    const { name } = this.#reader.column;
    const message = `${name} may be any of several ${show(path)}. Choose one with the column's from, by [1] or a condition`;
    return this.#reader.failed(new RecordError(message));
  }
}

const simpleNames = new Map<string, string>();

function simpleName(tag: string): string {
  let simple = simpleNames.get(tag);
  if (simple === undefined) {
    if (simpleNames.size === 1000) simpleNames.clear();
    simpleNames.set(tag, (simple = tag.startsWith('xmlns') ? '' : simplify(localName(tag))));
  }
  return simple;
}

function objectOf(element: Element, settings: ValueSettings): XmlObject {
  const object: XmlObject = {};
  for (const tag in element.attributes) if (isData(tag)) object[`@${tag}`] = element.attributes[tag]!;
  for (const child of element.children ?? []) {
    const { local } = child.name;
    const value = hasOnlyText(child) ? child.content(settings.trim) : objectOf(child, settings);
    const earlier = Object.hasOwn(object, local) ? object[local] : undefined;
    if (Array.isArray(earlier)) earlier.push(value);
    else if (earlier !== undefined) put(object, local, [earlier, value]);
    else put(object, local, settings.lists.includes(local) ? [value] : value);
  }
  const text = element.content(settings.trim || element.hasChildren);
  if (text !== '') object['#text'] = text;
  return object;
}

function isData(attribute: string): boolean {
  return attribute !== 'xmlns' && attribute !== 'xml:space' && !attribute.startsWith('xmlns:');
}

function hasOnlyText({ hasChildren, attributes }: Element): boolean {
  if (hasChildren) return false;
  for (const tag in attributes) if (isData(tag)) return false;
  return true;
}

function put(object: XmlObject, name: string, value: XmlObject[string]): void {
  if (name !== '__proto__') object[name] = value;
  else Object.defineProperty(object, name, { value, enumerable: true, writable: true, configurable: true });
}
