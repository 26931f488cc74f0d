import { from, read } from 'millrace';
import { csv } from 'millrace/channels';
import { describe, expect, test } from 'vitest';
import { deadLetters, listSink, run } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { service, through } from '../support/timeline.ts';

const itself = (message) => message;

const file = (prices: string[], price: 'decimal' | 'text' = 'decimal') =>
  csv(folder().write('in.csv', `price\n${prices.join('\n')}\n`), { columns: { price } });

async function outcome(build) {
  const sink = listSink();
  const { error } = await run(() => build().write(sink));
  return error?.message ?? sink.rows;
}

const FLOWS = Object.fromEntries([
  ['in JSON', (prices) => read(from(prices.map((price) => ({ price }))))],
  ['in a source that a split reads', (prices) => read(from([1])).split(() => file(prices))],
  [
    'made from a text column',
    (prices) => {
      const input = file(
        prices.map((price) => `$${price}`),
        'text',
      );
      return read(input).transform(({ price }) => ({ price: price.slice(1) }));
    },
  ],
  ['that enrich adds', (prices) => read(from(prices.map((_, at) => ({ at })))).enrich('price', ({ at }) => prices[at])],
]);

describe.each(Object.keys(FLOWS))('decimals %s', (name) => {
  const flowOf = FLOWS[name];

  test.each([
    ['name', 'price'],
    ['function', (row) => row.price],
  ])('are never compared as text unasked, by %s', async (_kind, key) => {
    const sorted = (by) => () =>
      flowOf(['10.0', '9.5'])
        .sort(by)
        .transform(({ price }) => price);
    expect(await outcome(sorted(key))).toContain("is '10.0', which may be a decimal or text. Use { decimal: ");
    expect(await outcome(sorted({ decimal: key }))).toEqual(['9.5', '10.0']);
    expect(await outcome(sorted({ text: key }))).toEqual(['10.0', '9.5']);

    const joined = (on) => () => flowOf(['1.5']).join(flowOf(['1.50']), { on });
    expect(await outcome(joined(key))).toContain('may be a decimal or text');
    expect(await outcome(joined({ decimal: key }))).toHaveLength(1);

    const distinct = (by) => () => flowOf(['1.5', '1.50']).dedupe(by);
    expect(await outcome(distinct(key))).toContain(
      "the key '1.50' equals an earlier one as a decimal, but not as text",
    );
    expect(await outcome(distinct({ decimal: key }))).toHaveLength(1);
    expect(await outcome(distinct({ text: key }))).toHaveLength(2);
  });
});

test('a declared column needs no word, and a decimal stays one behind a transform', async () => {
  expect(await outcome(() => read(file(['9.5', '10.0'], 'text')).sort('price'))).toEqual([
    { price: '10.0' },
    { price: '9.5' },
  ]);
  const prices = () => read(file(['10', '9']));
  expect(await outcome(() => prices().transform(itself).sort('price'))).toEqual([{ price: '9' }, { price: '10' }]);
  const renamed = () =>
    prices()
      .transform(({ price }) => ({ total: price }))
      .sort('total');
  expect(await outcome(renamed)).toContain("the key 'total' is '10', which may be a decimal or text");
});

test('groups take any text as a key while both readings agree', async () => {
  const words = ['2.0', 'pi', '3.14', '2.0', '20', '20.10', '3.14'];
  const { rows } = await through(
    words,
    (flow) => flow.aggregateBy(itself).transform(({ key, count }) => [key, count]),
    {
      chunk: 2,
    },
  );
  expect(rows).toEqual([
    ['2.0', 2],
    ['20', 1],
    ['20.10', 1],
    ['3.14', 2],
    ['pi', 1],
  ]);
});

test('the spelling of a key is kept as long as the key is, also across a restart', async () => {
  const flow = await service<string>((start) => start.dedupe(itself, { within: 100 }));
  await flow.sendAt(10, '10.0');
  await flow.restart();
  await flow.sendAt(20, '10.0', '10');
  await flow.sendAt(110, '10');
  expect(flow.rows).toEqual([
    [10, '10.0'],
    [110, '10'],
  ]);
  expect(await deadLetters(flow.store)).toMatchObject([{ message: '10' }]);
});
