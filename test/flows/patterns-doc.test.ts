import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { from, read } from 'millrace';
import { expect, test } from 'vitest';
import { examplesIn, outputOf } from '../support/examples.ts';
import { root } from '../support/folder.ts';

const [patterns, ...others] = ['patterns', 'flows', 'concepts', 'spring'].map((name) =>
  readFileSync(join(root, `docs/${name}.md`), 'utf8'),
);
const examples = [patterns, ...others].flatMap(examplesIn);

test.each(examples)('the example of $title writes what the manual says', async (example) => {
  expect(await outputOf(example)).toEqual(example.expected);
});

test("each of a flow's methods has a section with an example that calls it", () => {
  const methods = Object.getOwnPropertyNames(Object.getPrototypeOf(read(from([]))));
  expect(methods).toContain('transform');
  const isShown = (method) =>
    examples.some(({ title, code }) => title.includes(`\`${method}\``) && code.includes(`.${method}(`));
  expect(methods.filter((method) => !['constructor', 'write'].includes(method) && !isShown(method))).toEqual([]);
});

test('each example of a pattern says what it writes, and is in the index', () => {
  const shown = examplesIn(patterns);
  expect(shown).toHaveLength(patterns.match(/^```ts$/gm)!.length);
  const index = patterns.slice(0, patterns.indexOf('\n## '));
  expect(shown.flatMap(({ title }) => title.split(' and ')).filter((name) => !index.includes(name))).toEqual([]);
});
