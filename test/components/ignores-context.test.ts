import { runInThisContext } from 'node:vm';
import { expect, test } from 'vitest';
import { ignoresContext } from '../../src/components/ignores-context.ts';

test.each([
  'm => m',
  '() => 1',
  '(m) => m.id',
  '({ id, to: other }) => id',
  '([a, b]) => a',
  'function f(m) { return m }',
])('%s needs no context', (text) => expect(ignoresContext(runInThisContext(`(${text})`))).toBe(true));

test.each([
  '(m, context) => context',
  '(m, context = {}) => context',
  '(m, ...rest) => rest',
  '(...all) => all',
  '({ id }, { log }) => log',
  '([a], [b]) => b',
  '({ id = ")" }, context) => context',
  'function () { return arguments[1] }',
  '((m, context) => context).bind(null)',
  'new Proxy((m) => m, {})',
])('%s gets its context', (text) => expect(ignoresContext(runInThisContext(`(${text})`))).toBe(false));
