import { RecordError } from 'millrace';

/** Encoding such text would put U+FFFD in the half's place without a word. */
export function refuseHalfPairs(text: string, name: string): void {
  if (!text.isWellFormed()) throw new RecordError(`${name} has half of a surrogate pair, which UTF-8 can't hold`);
}
