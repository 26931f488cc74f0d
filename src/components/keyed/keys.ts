import type { StageContext } from '../../core/component.ts';
import { columnsOf, type Declared } from '../key-columns.ts';
import { KeyReader } from '../key-order.ts';
import type { KeyRule } from '../key-rule.ts';

export async function openKeys(rule: KeyRule, declared: Declared, context: StageContext): Promise<KeyReader> {
  return new KeyReader(rule, 'groups', await columnsOf(declared, context));
}
