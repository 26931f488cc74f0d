import { expect, test } from 'vitest';
import { examplesIn, outputOf } from '../support/examples.ts';

const block = (language, text) => `\`\`\`${language}\n${text}\n\`\`\``;

const MODULE = `import { from, job, read, results } from 'millrace';
# not a heading
export default job({ name: 'example', build: () =>
  read(from([1, 2])).delay('7d').transform((n: number) => ({ n: BigInt(n), at: new Date(n) })).write(results('out')) });`;

test('a module is an example if its output follows it under the same heading', async () => {
  const page = [
    '## Without output',
    block('ts', 'first'),
    '## Delay',
    block('jsonl', '0'),
    block('ts', MODULE),
    'It writes:',
    block('jsonl', '{"n":1,"at":"1970-01-01T00:00:00.001Z"}\n{ "n": 2, "at": "1970-01-01T00:00:00.002Z" }'),
    block('jsonl', '0'),
  ].join('\n\n');
  const examples = examplesIn(page);
  expect(examples.map(({ title, expected }) => [title, expected.length])).toEqual([['Delay', 2]]);
  const { code, ...example } = examples[0]!;
  expect(await outputOf({ ...example, code: code.replace('# not a heading', '') })).toEqual(example.expected);
});
