import { option } from 'millrace/kit';
import { type Element, interned, localName } from './elements.ts';

interface Step {
  name: string;
  /** Which of several, counted from 1. */
  index?: number | undefined;
  /** Only those in which a path has a value. */
  having?: { path: Path; value: string } | undefined;
}

/** The part of XPath that names one value, such as `../Bal[Tp/Cd='OPBD']/Amt/@Ccy`. */
export interface Path {
  text: string;
  /** How many parents it goes up first. */
  up: number;
  steps: Step[];
  attribute: string | undefined;
}

/** By XML 1.0, section 2.3, except that no name starts with a colon. */
const NAME_START =
  String.raw`A-Z_a-z\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u0370-\u037d\u037f-\u1fff\u200c-\u200d\u2070-\u218f` +
  String.raw`\u2c00-\u2fef\u3001-\ud7ff\uf900-\ufdcf\ufdf0-\ufffd\u{10000}-\u{effff}`;
const NAME = String.raw`[${NAME_START}][\u0300-\u036f${NAME_START}\d.:\xb7\u203f\u2040-]*`;

export const XML_NAME = new RegExp(`^${NAME}$`, 'u');

const STEP = new RegExp(String.raw`^(${NAME})(?:\[(?:([1-9]\d*)|([^=\]]+?) *= *(['"]?)([^\]]*)\4)\])?$`, 'u');

function parsePath(text: string): Path | undefined {
  const parts = text.split(/\/(?![^[]*\])/).filter((part) => part !== '.');
  const path: Path = { text, up: 0, steps: [], attribute: undefined };
  for (; parts[0] === '..'; path.up++) parts.shift();
  if (parts.at(-1)?.startsWith('@')) path.attribute = parts.pop()!.slice(1);
  for (const part of parts) {
    const [, name, index, condition, , value] = STEP.exec(part) ?? [];
    const inner = condition === undefined ? undefined : parsePath(condition);
    if (!name || (condition !== undefined && inner?.up !== 0)) return undefined;
    path.steps.push({
      name: interned(name),
      index: Number(index) || undefined,
      having: inner && { path: inner, value: value! },
    });
  }
  return path.attribute === undefined || XML_NAME.test(path.attribute) ? path : undefined;
}

export const pathOption = option.define(`a path such as 'Amt', 'Amt/@Ccy', '../Id' or "Bal[Cd='OPBD']/Amt"`, (value) =>
  typeof value === 'string' ? parsePath(value) : undefined,
);

export const elementOption = option.define("an element's name, or a path to it such as 'orders/order'", (value) => {
  const steps = typeof value === 'string' ? value.replace(/^\/+/, '').split('/') : [''];
  return steps.every((step) => XML_NAME.test(step)) ? steps : undefined;
});

/** The names of all elements that it looks at. */
export function namesIn({ steps }: Path): string[] {
  return steps.flatMap(({ name, having }) => [localName(name), ...(having ? namesIn(having.path) : [])]);
}

/** The elements at a path. Of those outside the record, only what has ended before the record counts. */
export function select(from: Element, { up, steps }: Path): Element[] {
  let start: Element | undefined = from;
  for (let level = 0; level < up; level++) start = start?.parent;
  let elements = start ? [start] : [];
  for (const step of steps) {
    const matches: Element[] = [];
    for (const { children } of elements) {
      let count = 0;
      for (const child of children ?? NONE)
        if (child.end <= from.end && isMatch(child, step) && ++count === (step.index ?? count)) matches.push(child);
    }
    elements = matches;
  }
  return elements;
}

const NONE: readonly Element[] = [];

function isMatch(element: Element, { name, having }: Step): boolean {
  if (element.name.local !== name && element.name.tag !== name) return false;
  if (!having) return true;
  const { path, value } = having;
  return select(element, path).some(
    (found) => (path.attribute ? attributeOf(found, path.attribute) : found.content(true)) === value,
  );
}

export function attributeOf({ attributes }: Element, name: string): string | undefined {
  if (attributes[name] !== undefined) return attributes[name];
  for (const tag in attributes) if (localName(tag) === name && !tag.startsWith('xmlns')) return attributes[tag];
  return undefined;
}
