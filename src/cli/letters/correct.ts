import { BsonValue } from '../../core/bson-value.ts';
import { isPlainObject } from '../../core/codec.ts';
import { messageOf, RefusedError } from '../../core/errors.ts';
import { fromExact } from '../../core/exact-json.ts';
import { parseJson } from '../../core/json.ts';
import { option } from '../../core/options.ts';
import { show } from '../../core/show.ts';
import { correctDeadLetter, faultToCorrect } from '../../jobs/dead-letters/correct.ts';
import { countOption, parseParams } from '../params.ts';
import { printLetter, requireLetter } from './look.ts';
import { type Flags, withSelection } from './selection.ts';

interface CorrectFlags extends Flags {
  text?: string;
  message?: string;
  set?: string[];
  part?: string;
}

export function correct(id: string, flags: CorrectFlags): Promise<never> {
  return withSelection([], flags, async ({ store }) => {
    const { text, message: json, set } = flags;
    if ([text, json, set].filter((given) => given !== undefined).length !== 1)
      throw new RefusedError('give the correction with one of --text, --message and --set');
    const part = flags.part === undefined ? undefined : countOption(flags.part, '--part');
    const letter = await requireLetter(store, id);
    const message =
      text ?? (set ? withFields(faultToCorrect(letter, part).message, set) : fromJson(json!, '--message'));
    await printLetter(await correctDeadLetter(store, id, { message, part, job: letter.job }), flags);
  });
}

function fromJson(text: string, label: string): unknown {
  try {
    JSON.parse(text);
  } catch (error) {
    throw new RefusedError(`${label} must be JSON, with text in double quotes: ${messageOf(error)}`);
  }
  return fromExact(parseJson(text), label);
}

function withFields(message: unknown, pairs: string[]): object {
  if (!isPlainObject(message))
    throw new RefusedError(`--set needs a message with fields, but this is ${show(message)}. Use --text or --message`);
  const fields = Object.entries(parseParams(pairs)).map(([name, text]) => {
    if (Object.hasOwn(message, name)) return [name, like(message[name], text, `--set ${name}`)];
    throw new RefusedError(
      `the message has no field '${name}', but has ${Object.keys(message).join(', ')}. To add one, use --message`,
    );
  });
  return { ...message, ...Object.fromEntries(fields) };
}

/** The text as a value of the field's type, so that a decimal stays text and an id a number. A null has none: it takes JSON. */
function like(before: unknown, text: string, label: string): unknown {
  if (typeof before === 'string') return text;
  if (text === 'null') return null;
  if (before instanceof Date) return fromExact({ $: ['date', text] }, label);
  if (typeof before === 'bigint') return fromExact({ $: ['bigint', text] }, label);
  if (before instanceof BsonValue) return fromExact({ $: ['bson', [before.type, text]] }, label);
  if (typeof before === 'boolean') return option.oneOf('true', 'false')(text, label) === 'true';
  return typeof before === 'number' ? numberOption(text, label) : fromJson(text, label);
}

const numberOption = option.define('a number that needs no rounding, such as 12.5', (text) => {
  // Of a number that a float would round, `parseJson` gives a bigint or text.
  const number = /^-?\d+(?:\.\d+)?(?:e[-+]?\d+)?$/i.test(String(text))
    ? parseJson(String(text).replace(/(?<=^-?)0+(?=\d)/, ''))
    : undefined;
  return typeof number === 'number' && Math.abs(number) <= Number.MAX_SAFE_INTEGER ? number : undefined;
});
