import { read, ValidationError } from 'millrace';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { deadLetters, listSink, listSource, range, run, testStore } from '../support/flows.ts';

async function validated(schema, input, options = {}) {
  const store = await testStore();
  const sink = listSink();
  const build = () =>
    read(listSource(input), { skip: { limit: 9 } })
      .validate(schema, options)
      .write(sink);
  const summary = await run(build, { store });
  return { summary, rows: sink.rows, errors: (await deadLetters(store)).map(({ error }) => error.message) };
}

const order = z.object({ id: z.coerce.number(), lines: z.array(z.object({ amount: z.number('not a number') })) });

test('a message becomes what the schema makes of it, and an error names each field', async () => {
  const bad = { id: 2, lines: [{ amount: 1 }, { amount: 'x' }] };
  const { rows, errors } = await validated(order, [{ id: '1', lines: [] }, bad, null]);
  expect(rows).toEqual([{ id: 1, lines: [] }]);
  expect(errors).toEqual([
    "the field 'lines[1].amount' is not valid: not a number",
    expect.stringMatching(/^the message is not valid: .*null/),
  ]);
});

test('any Standard Schema will do, also one that answers later', async () => {
  const validate = async (value) =>
    value > 1 ? { value } : { issues: range(7).map((key) => ({ message: 'low', path: [{ key: 'a' }, { key }] })) };
  const { rows, errors } = await validated({ '~standard': { version: 1, vendor: 'test', validate } }, [1, 2]);
  expect(rows).toEqual([2]);
  expect(errors).toEqual([
    `${range(5)
      .map((n) => `the field 'a[${n}]' is not valid: low; `)
      .join('')}and 2 more`,
  ]);
});

test('a fallback gets the issues', async () => {
  const fallback = ({ error }) => error instanceof ValidationError && error.issues;
  const { rows } = await validated(order, [{ id: 1, lines: [{}] }], { fallback });
  expect(rows).toEqual([[{ field: 'lines[0].amount', message: 'not a number' }]]);
});

test('what is no schema is refused', async () => {
  expect((await validated({}, [])).summary.error?.message).toMatch(
    /first argument of validate\(\) must be a Standard Schema/,
  );
});
