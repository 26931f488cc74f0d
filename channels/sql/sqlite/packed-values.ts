/** The values from `start` to `end`, as lists of `width` values each. */
export interface Lists {
  values: readonly unknown[];
  start: number;
  end: number;
  width: number;
}

/** Values on their way to a thread. One text and two typed arrays cross several times faster than an array does. */
export interface PackedValues {
  /** All text values, joined. */
  text: string;
  /** For each value: the length of its text, or what else it is. */
  kinds: Int32Array;
  numbers: Float64Array;
  others: unknown[];
  /** How many values each list has. */
  width: number;
}

const NUMBER = -1;
const NULL = -2;
const OTHER = -3;

/** Packs the values from `start` to `end`. The typed arrays of `spare` are used again if they have the right size. */
export function packValues({ values, start, end, width }: Lists, spare: PackedValues | undefined): PackedValues {
  const length = end - start;
  const { kinds, numbers } =
    spare?.kinds.length === length ? spare : { kinds: new Int32Array(length), numbers: new Float64Array(length) };
  const others: unknown[] = [];
  let text = '';
  for (let at = 0; at < length; at++) {
    const value = values[start + at];
    if (typeof value === 'string') {
      kinds[at] = value.length;
      text += value;
    } else if (typeof value === 'number') {
      kinds[at] = NUMBER;
      numbers[at] = value;
    } else {
      kinds[at] = value === null ? NULL : OTHER;
      if (value !== null) others.push(value);
    }
  }
  return { text, kinds, numbers, others, width };
}

/** Gives the same array each time, filled anew. */
export function* unpackValues({ text, kinds, numbers, others, width }: PackedValues): Generator<unknown[]> {
  const values: unknown[] = Array.from({ length: width }, () => null);
  let offset = 0;
  let other = 0;
  for (let at = 0; at < kinds.length;) {
    for (let index = 0; index < width; index++, at++) {
      const kind = kinds[at]!;
      if (kind >= 0) values[index] = text.slice(offset, (offset += kind));
      else if (kind === NUMBER) values[index] = numbers[at];
      else values[index] = kind === NULL ? null : others[other++];
    }
    yield values;
  }
}
