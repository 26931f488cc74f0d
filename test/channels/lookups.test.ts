import { BsonValue } from 'millrace';
import { Decimal128 } from 'mongodb';
import { expect, onTestFinished, test } from 'vitest';
import { range } from '../support/flows.ts';
import { mongoDatabase } from '../support/mongo-channel.ts';
import { describeWith } from '../support/servers.ts';
import { describeSql, sinkContext } from '../support/sql.ts';

async function finderOf(lookup) {
  const finder = await lookup.openFinder(sinkContext(1));
  onTestFinished(() => finder.close());
  return finder.find;
}

const badRecord = (message) => ({ kind: 'record', message: expect.stringMatching(message) });

describeSql((open, kind) => {
  const TABLE = `CREATE TABLE t (id INT PRIMARY KEY, code VARCHAR(9), amount DECIMAL(6, 2));
    INSERT INTO t VALUES (0, '007', 1.5), (1, 'it''s', 2), (2, 'twice', 3), (3, 'twice', 4), (4, '7', 5)`;

  test('each key gets its row, in the order of the keys', async () => {
    const { table } = await open(TABLE);
    const ids = async (column, keys) => (await (await finderOf(table().lookup(column)))(keys)).map((row) => row?.id);
    expect(await ids('id', range(200, -190).toReversed())).toEqual(
      range(200, -190)
        .toReversed()
        .map((id) => (id >= 0 && id <= 4 ? id : undefined)),
    );
    expect(await ids('code', ["it's", 'none', '007', 7])).toEqual([1, undefined, 0, 4]);
    expect(await ids('amount', ['1.50', '2', '1.5'])).toEqual([0, 1, 0]);
  });

  test('a key with several rows is a bad record, and text is never taken for the number 0', async () => {
    const { table } = await open(TABLE);
    await expect((await finderOf(table().lookup('code')))(['007', 'twice'])).rejects.toMatchObject(
      badRecord(/t has several rows whose code is 'twice'/),
    );
    const byId = await finderOf(table().lookup('id'));
    const outcome = await byId(['abc']).catch((error) => error.kind);
    expect(outcome).toEqual(kind === 'sqlite' ? [undefined] : 'record');
    expect(await byId([1])).toMatchObject([{ code: "it's" }]);
    await expect(finderOf(table().lookup('nope'))).rejects.toThrow(/no column for the look-up by 'nope'/);
  });
});

describeWith('mongodb', ['mongodb'], (server) => {
  test('each key gets its document, by what the server finds equal', async () => {
    const items = [
      { _id: 1, code: 'a', price: new Decimal128('1.50'), kind: 'same' },
      { _id: 2, code: 'b', price: new Decimal128('2'), kind: 'same' },
    ];
    const { channel } = await mongoDatabase(server, items, { collation: { locale: 'en', strength: 2 } });
    const ids = async (field, keys) =>
      (await (await finderOf(channel.collection('items').lookup(field)))(keys)).map((found) => found?._id);
    expect(await ids('_id', [2, 3, 1])).toEqual([2, undefined, 1]);
    expect(await ids('code', ['a', 'A', 'B', 'c', { $ne: null }])).toEqual([1, 1, 2, undefined, undefined]);
    expect(await ids('price', [2, new BsonValue('decimal', '1.5')])).toEqual([2, 1]);
    await expect(ids('kind', ['other', 'same'])).rejects.toMatchObject(
      badRecord(/several documents whose kind is 'same'/),
    );
  });

  test("a look-up keeps to the collection's filter and projection", async () => {
    const { channel } = await mongoDatabase(server, [
      { _id: 1, code: 'a', isCurrent: false, price: 5, cost: 1 },
      { _id: 2, code: 'a', isCurrent: true, price: 6, cost: 2 },
      { _id: 3, code: 'b', isCurrent: false, price: 7, cost: 3 },
      { _id: 4, code: 'c', isCurrent: true, price: 8, cost: 4 },
    ]);
    const current = channel.collection('items', { filter: { isCurrent: true }, projection: { _id: 0, price: 1 } });
    const find = await finderOf(current.lookup('code'));
    expect(await find(['c', 'b', 'a'])).toEqual([{ price: 8 }, undefined, { price: 6 }]);
  });
});
