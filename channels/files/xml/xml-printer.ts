import { RecordError, RefusedError } from 'millrace';
import { show } from 'millrace/kit';
import { anyText, cellText } from '../columns/cell-text.ts';
import type { DecimalMark } from '../columns/numbers.ts';
import type { OpenPrinter } from '../records/record-writer.ts';
import { RowValues } from '../records/row-values.ts';
import { MAX_DEPTH } from '../records/scanner.ts';
import type { Schema } from '../records/schema.ts';
import { XML_NAME } from './paths.ts';
import type { XmlColumn, XmlKind } from './values.ts';

export interface XmlWriting {
  namespace: string | undefined;
  encoding: string;
  decimalMark: DecimalMark | undefined;
}

/** Where an element takes its content from: the indexes of columns. */
interface Shape {
  attributes: [name: string, column: number][];
  children: Shape[];
  text: number | undefined;
  name: string;
  /** `<name>` and `</name>`. */
  startTag: string;
  endTag: string;
}

const ESCAPES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;' };

// oxlint-disable no-control-regex
const FORBIDDEN = /[\0-\x08\v\f\x0e-\x1f\ufffe\uffff]|\p{Surrogate}/u;
const NEEDS_CARE = /[\0-\x1f&<>"\ud800-\uffff]|^\s|\s$/;
// oxlint-enable no-control-regex

/** All records stand side by side, each on a line, within the elements that their path names. */
export function xmlPrinter(schema: Schema<XmlColumn, { element: string[] }>, writing: XmlWriting): OpenPrinter<null> {
  const { kinds, header, trailer } = schema;
  return (out) => {
    const paths = new Set(kinds.map(({ selector }) => selector.element.slice(0, -1).join('/')).filter(Boolean));
    if (paths.size > 1) throw new RefusedError(`xml() writes all records within one element, not ${show([...paths])}`);
    const [root, ...inner] = ([...paths][0] ?? 'records').split('/');
    const namespace = writing.namespace === undefined ? '' : attribute('xmlns', writing.namespace, 'namespace');
    const encoding = writing.encoding.toUpperCase().replace(/^(UTF-16).E$/, '$1');
    const texts = kinds.map((kind) => recordText(kind, writing.decimalMark));
    const print = ({ index }: { index: number }, row: unknown): void => out.text(`  ${texts[index]!(row)}\n`);
    return {
      open(row) {
        const tags = inner.map((name) => `<${name}>`).join('');
        out.text(`<?xml version="1.0" encoding="${encoding}"?>\n<${root}${namespace}>${tags}\n`);
        if (header) print(header, row);
      },
      print,
      close(row) {
        if (trailer) print(trailer, row);
        out.text(`${[root, ...inner].reduce((tags, name) => `</${name}>${tags}`, '')}\n`);
      },
      state: null,
    };
  };
}

function recordText({ columns, isTagged, selector }: XmlKind, mark: DecimalMark | undefined): (row: unknown) => string {
  const name = selector.element.at(-1)!;
  if (!columns) {
    return (row) => {
      if (!isObject(row)) throw new RecordError(`a record must be an object, but it is ${show(row)}`);
      return anyElement(name, row, 0);
    };
  }
  const root = shapeOf(name, columns);
  const values = new RowValues(columns, isTagged);

  /** Empty if all of its columns are null. */
  function render(shape: Shape, cells: readonly unknown[]): string {
    let attributes = '';
    for (const [key, at] of shape.attributes) {
      const text = textAt(at, cells);
      if (text !== undefined) attributes += attribute(key, text, columns![at]!.name);
    }
    const text = shape.text === undefined ? undefined : textAt(shape.text, cells);
    if (text !== undefined) {
      if (attributes === '' && !NEEDS_CARE.test(text)) return shape.startTag + text + shape.endTag;
      return textElement(shape.name, attributes, text, columns![shape.text!]!.name);
    }
    let children = '';
    for (const child of shape.children) children += render(child, cells);
    if (children === '') return attributes === '' && shape !== root ? '' : `<${shape.name}${attributes}/>`;
    return (attributes === '' ? shape.startTag : `<${shape.name}${attributes}>`) + children + shape.endTag;
  }

  function textAt(at: number, cells: readonly unknown[]): string | undefined {
    const column = columns![at]!;
    return column.nullable && (cells[at] ?? null) === null ? undefined : cellText(cells[at], column, mark);
  }

  return (row) => render(root, values.of(row));
}

function shapeOf(name: string, columns: readonly XmlColumn[]): Shape {
  const create = (tag: string): Shape => ({
    name: tag,
    startTag: `<${tag}>`,
    endTag: `</${tag}>`,
    attributes: [],
    children: [],
    text: undefined,
  });
  const root = create(name);
  for (const [at, column] of columns.entries()) {
    const { up = 0, steps = [{ name: column.name }], attribute: key } = column.from ?? {};
    const refusal = (why: string): RefusedError =>
      new RefusedError(`xml() can't write the column ${show(column.name)}: ${why}`);
    if (up > 0 || steps.some(({ index, having }) => index ?? having)) throw refusal("its path has '..' or a condition");
    let shape = root;
    for (const step of steps) {
      if (!XML_NAME.test(step.name)) throw refusal('no element can have that name. Give it one with from');
      if (shape.text !== undefined) throw refusal(`<${shape.name}> already has text`);
      const { children } = shape;
      shape = children.find((child) => child.name === step.name) ?? children[children.push(create(step.name)) - 1]!;
    }
    const isTaken = key
      ? shape.attributes.some(([other]) => other === key)
      : shape.text !== undefined || shape.children.length > 0;
    if (isTaken) throw refusal('another column has its place');
    if (key) shape.attributes.push([key, at]);
    else shape.text = at;
  }
  return root;
}

/** The reverse of how an element with no declared columns is read. */
function anyElement(name: string, value: unknown, depth: number): string {
  if (value === null || value === undefined) return '';
  if (depth === MAX_DEPTH) throw new RecordError(`the record is nested deeper than the limit of ${MAX_DEPTH} levels`);
  if (Array.isArray(value)) return value.map((item) => anyElement(name, item ?? '', depth + 1)).join('');
  if (!isObject(value)) return textElement(name, '', anyText(value), name);
  let attributes = '';
  let children = '';
  for (const [key, child] of Object.entries(value)) {
    if (key === '#text' || child === null || child === undefined) continue;
    if (!XML_NAME.test(key.replace(/^@/, '')))
      throw new RecordError(`the field ${show(key)} has no name that XML allows`);
    if (key.startsWith('@')) attributes += attribute(key.slice(1), anyText(child), key);
    else children += anyElement(key, child, depth + 1);
  }
  const text = anyText(value['#text']);
  if (children === '') return textElement(name, attributes, text, name);
  return `<${name}${attributes}>${escaped(text, /[&<>\r]/g, name)}${children}</${name}>`;
}

function isObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null || 'toJSON' in value || Symbol.iterator in value) return false;
  return Object.getPrototypeOf(value) === Object.prototype || Object.keys(value).length > 0;
}

function textElement(name: string, attributes: string, text: string, field: string): string {
  const space = text === text.trim() ? '' : ' xml:space="preserve"';
  return `<${name}${attributes}${space}>${escaped(text, /[&<>\r]/g, field)}</${name}>`;
}

/** A parser would turn a tab or line break in an attribute into a space. */
function attribute(name: string, text: string, field: string): string {
  return ` ${name}="${escaped(text, /[&<>"\t\n\r]/g, field)}"`;
}

function escaped(text: string, special: RegExp, field: string): string {
  if (!NEEDS_CARE.test(text)) return text;
  if (FORBIDDEN.test(text))
    throw new RecordError(`${field} is ${show(text)}, which has a character that XML can't hold`);
  return text.replaceAll(special, (character) => ESCAPES[character] ?? `&#${character.charCodeAt(0)};`);
}
