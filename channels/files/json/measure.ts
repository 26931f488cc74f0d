const QUOTE = 34;
const BACKSLASH = 92;

/** `[` and `{` differ only in this bit, and so do `]` and `}`. */
const CURLY = 32;
const OPEN = 123;
const CLOSE = 125;

export interface Measure {
  /** After the value's last character, or -1 if the text ends first. */
  end: number;
  depth: number;
}

/** Finds where the string, array or object at `start` ends, by its quotes and brackets. Parsing it checks the rest. */
export function measure(text: string, start: number): Measure {
  const { length } = text;
  let open = 0;
  let depth = 0;
  for (let at = start; at < length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) {
      for (at++; at < length; at++) {
        const inner = text.charCodeAt(at);
        if (inner === QUOTE) break;
        if (inner === BACKSLASH) at++;
      }
      if (open === 0 && at < length) return { end: at + 1, depth };
    } else if ((code | CURLY) === OPEN) {
      if (++open > depth) depth = open;
    } else if ((code | CURLY) === CLOSE && --open === 0) {
      return { end: at + 1, depth };
    }
  }
  return { end: -1, depth };
}
