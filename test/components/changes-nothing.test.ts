import { runInThisContext } from 'node:vm';
import { expect, test } from 'vitest';
import { changesNothing } from '../../src/components/changes-nothing.ts';

test.each([
  'm => m.lines',
  '(m) => m.a >= 1 && (m.b !== 2 || m.c <= -3) ? m.a * (m.b - 1) : m.d?.[0]',
  '({ original, value }) => ({ ...original, total: value })',
  'function total(m) { return m.a * m.b }',
])('%s needs no copy', (text) => expect(changesNothing(runInThisContext(`(${text})`))).toBe(true));

test.each([
  ...['=', '+=', '**=', '<<=', '>>=', '>>>=', '&&=', '??=', '=!', '=-'].map((sign) => `m => m.a${sign}1`),
  'm => m.a++',
  'm => --m.a',
  'm => delete m.a',
  'm => [m.a] = [1]',
  '(m, { b = m.a = 1 }) => b',
  'm => m.lines.sort()',
  'm => m.lines.sort\n()',
  'm => m.lines["sort"]()',
  'm => m.lines.sort?.()',
  'm => (m.lines.sort)()',
  'm => ändere(m)',
  'm => change/**/(m)',
  'm => change //,\n(m)',
  'm => change`${m}`',
  'm => new Change(m)',
  'm => { for (m.a of [1]); }',
  '(m => m.a++).bind(null)',
  'new Proxy(m => m.a++, {})',
])('%s gets a copy', (text) => expect(changesNothing(runInThisContext(`(${text})`))).toBe(false));
