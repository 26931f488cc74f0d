import { read } from 'millrace';
import { expect, test } from 'vitest';
import { listSink, listSource, run } from '../support/flows.ts';

test.each([
  ['no function takes a context', (flow) => flow.split((n) => [n]).filter((n) => n > 0), false],
  ['a transform takes one', (flow) => flow.filter((n) => n > 0).transform((_, { headers }) => headers.id), true],
  ['a split takes one', (flow) => flow.split((_, { idempotencyKey }) => [idempotencyKey]), true],
  ['a fallback might', (flow) => flow.transform((n) => n, { fallback: (_, { headers }) => headers.id }), true],
])('a source is told whether its keys can be seen when %s', async (_, stages, expected) => {
  const list = listSource([1]);
  const told: boolean[] = [];
  const source = {
    identity: 'told',
    openReader(context, position) {
      told.push(context.showsKeys);
      return list.openReader(context, position);
    },
  };
  const { error } = await run(() => stages(read(source)).write(listSink()));
  expect([error, told]).toEqual([undefined, [expected]]);
});
