import type { SaxesParser } from 'saxes';
import { escapePattern } from '../records/escape-pattern.ts';
import { interned } from './elements.ts';

/** Within these, text needs a parser: to expand it, to normalise it, or to refuse it. */
const SPECIAL = String.raw`<&\]\0-\x1f\ud800-\udfff\ufffe\uffff`;

const BLANK = /^[ \t\r\n]*$/;
const LINE_BREAK = /\r\n?|\n/g;

/** What a parser reports of an element. Each of its holes is a group of the pattern, in this order. */
export interface Step {
  kind: 'open' | 'close' | 'hole' | 'space';
  /** A tag's name, or the space. */
  text: string;
  /** The names of a start tag's attributes, whose values are holes. */
  attributes: string[];
  /** How many characters outside of holes, and how many line breaks, there have been by its end. */
  characters: number;
  lines: number;
}

/** An element's markup, with holes for its text and its attributes' values. Any text that fits is well-formed. */
export interface ElementShape {
  /** Sticky. */
  pattern: RegExp;
  steps: Step[];
  endTag: string;
}

/** The shape of one element and the space before it. Anything else has none, and nor has an element with a comment or CDATA. */
export function shapeOf(example: string, parser: SaxesParser): ElementShape | undefined {
  if (/<[!?]/.test(example) || !/^[ \t\r\n]*</.test(example)) return undefined;
  const steps: Step[] = [];
  let attributes: string[] = [];
  let [pattern, at, characters, lines] = ['', 0, 0, 0];

  function keep(end: number): string {
    const kept = example.slice(at, end);
    pattern += escapePattern(kept);
    characters += kept.length;
    lines += kept.match(LINE_BREAK)?.length ?? 0;
    at = end;
    return kept;
  }
  function hole(end: number, quote: string): void {
    pattern += `([^${quote}${SPECIAL}]*)`;
    at = end;
  }
  function add(kind: Step['kind'], text: string): void {
    steps.push({ kind, text: interned(text), attributes, characters, lines });
    attributes = [];
  }
  function takeText(isLeaf: boolean): void {
    const end = example.indexOf('<', at);
    if (isLeaf || !BLANK.test(example.slice(at, end))) {
      hole(end, '');
      add('hole', '');
    } else if (end > at) {
      add('space', keep(end).replaceAll(LINE_BREAK, '\n'));
    }
  }

  parser.on('opentagstart', () => takeText(false));
  parser.on('attribute', ({ name }) => {
    const end = parser.position - 1;
    keep(example.lastIndexOf(example[end]!, end - 1) + 1);
    hole(end, example[end]!);
    attributes.push(interned(name));
  });
  parser.on('opentag', ({ name }) => {
    keep(parser.position);
    add('open', name);
  });
  parser.on('closetag', ({ name, isSelfClosing }) => {
    if (!isSelfClosing) takeText(steps.at(-1)!.kind === 'open');
    keep(parser.position);
    add('close', name);
  });
  try {
    parser.write(example).close();
  } catch {
    return undefined;
  }
  const endTag = steps.at(-2)!.characters === characters ? '/>' : `</${steps.at(-1)!.text}>`;
  return { pattern: new RegExp(pattern, 'y'), steps, endTag };
}
