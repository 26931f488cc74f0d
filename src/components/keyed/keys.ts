import type { StageContext } from '../../core/component.ts';
import { columnsOf, type Declared, KeyReader, type KeyRule } from '../key-order.ts';

export async function openKeys(rule: KeyRule, declared: Declared, context: StageContext): Promise<KeyReader> {
  return new KeyReader(rule, 'groups', await columnsOf(declared, context));
}
