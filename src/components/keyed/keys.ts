import type { StageContext } from '../../core/component.ts';
import { storeKeyOf } from '../key-encoding.ts';
import { columnsOf, type Declared, KeyReader, type KeyRule } from '../key-order.ts';

/** Reads the keys of a stage's messages. */
export interface Keys {
  /** The same for keys of equal value. Throws if the message has no key that can be used. */
  idOf(message: unknown): string;
  valueOf(message: unknown): unknown;
}

export async function openKeys(rule: KeyRule, declared: Declared, context: StageContext): Promise<Keys> {
  const reader = new KeyReader(rule, await columnsOf(declared, context));
  return { idOf: (message) => storeKeyOf(reader.encode(message)), valueOf: (message) => reader.valueOf(message) };
}
