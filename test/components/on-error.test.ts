import { read } from 'millrace';
import { expect, test } from 'vitest';
import { deadLetters, listSource, range, run, testStore } from '../support/flows.ts';
import { namedSink } from '../support/named-sink.ts';

async function caught(input, stage, rest = (flow) => flow) {
  const store = await testStore();
  const [main, errors] = [namedSink('main'), namedSink('errors')];
  const report = (failed) => failed.transform(({ message, error }) => [message, error.message]).write(errors);
  const build = () => rest(stage(read(listSource(input), { skip: { limit: 1 } })).onError(report)).write(main);
  const { error } = await run(build, { store });
  expect(error).toBeUndefined();
  return { rows: main.rows, errors: errors.rows, dead: (await deadLetters(store)).map(({ message }) => message) };
}

function partsOf(n) {
  if (n === 2) throw new Error('no parts');
  return [n, -n];
}

const gathered = (flow) => flow.aggregate().transform(({ parts }) => parts);

test.each([{}, { concurrency: 4 }])('onError takes a message that a split fails on (%o)', async (options) => {
  expect(await caught(range(3), (flow) => flow.split(async (n) => partsOf(n), options), gathered)).toEqual({
    rows: [partsOf(1), partsOf(3)],
    errors: [[2, 'no parts']],
    dead: [],
  });
});

test('a group is released without the part that an inner split has failed on', async () => {
  const nested = (flow) => flow.split((numbers) => numbers).split(partsOf);
  expect(await caught([range(3)], nested, (flow) => gathered(gathered(flow)))).toEqual({
    rows: [[partsOf(1), partsOf(3)]],
    errors: [[2, 'no parts']],
    dead: [],
  });
});

test('a message that fails after its first part is a bad record, so that no group passes for whole', async () => {
  function* halfway(n) {
    if (n === 1) throw new Error('at once');
    yield n;
    if (n === 2) throw new Error('halfway');
  }
  expect(await caught(range(3), (flow) => flow.split(halfway), gathered)).toEqual({
    rows: [[3]],
    errors: [[1, 'at once']],
    dead: [{ original: 2, parts: [2] }],
  });
});

test("onError takes a message that waitUntil can't store", async () => {
  expect(await caught([1, new URL('http://localhost'), 3], (flow) => flow.waitUntil(() => true))).toEqual({
    rows: [1, 3],
    errors: [[expect.stringContaining('localhost'), expect.stringContaining("can't be stored")]],
    dead: [],
  });
});
