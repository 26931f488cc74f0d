import { cpSync, readFileSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { listExecutions, openStore, serve } from 'millrace';
import { expect, onTestFinished, test } from 'vitest';
import { FOLDER, restore } from '../../scripts/store-fixtures/dumps.ts';
import { cli } from '../support/cli.ts';
import { deadLetters, range, storedResults, toArray } from '../support/flows.ts';
import { exec, folder, query, root } from '../support/folder.ts';
import { describeStores } from '../support/stores.ts';

const fixtures = join(root, 'test/store/format-1');

describeStores((newStore, kind) => {
  test('the work that a killed process left in format 1 is finished', { timeout: 180_000 }, async () => {
    const cwd = realpathSync(folder().path());
    const [url, shop] = [await newStore(), join(cwd, 'shop.db')];
    const dumpOf = (name) => readFileSync(join(fixtures, `${kind}.${name}.jsonl`), 'utf8').replaceAll(FOLDER, cwd);
    cpSync(join(fixtures, 'project'), cwd, { recursive: true });
    await restore(kind, url, dumpOf('store'));
    await restore('sqlite', shop, dumpOf('shop'));
    const store = await openStore(url);
    onTestFinished(() => store.close());
    const history = async () =>
      (await toArray(listExecutions(store))).map(({ job, status }) => `${job} ${status}`).sort();
    const millrace = async (...args) => {
      const { code, stdout, stderr } = await cli([...args, '--store', url, '--json'], { cwd });
      if (code !== 0) throw new Error(stderr);
      return JSON.parse(stdout);
    };

    const killed = ['load', 'orders', 'plan', 'reminders', 'takings'].map((job) => `${job} interrupted`);
    expect(await history()).toEqual(['daily completed', ...killed]);

    expect(query(shop, 'SELECT id FROM payments').flat()).toEqual(range(4));
    await millrace('run', 'flows/load.js');
    expect(query(shop, 'SELECT * FROM payments')).toEqual([
      [1, '2025-01-01', '10.50', 'rent'],
      [2, '2025-01-01', '0.10', 'two\nlines'],
      [3, '2025-01-02', '99999999999999999.99', 'Grüße'],
      [4, '2025-01-02', '-4.00', null],
      [5, '2025-01-03', '5.05', 'after the kill'],
      [6, '2025-01-03', '6.00', '日本'],
      [7, '2025-01-04', '7.70', 'last'],
    ]);

    expect(await millrace('run', 'flows/orders.js', '--drain')).toMatchObject({ read: 0, written: 2 });
    expect(await storedResults(store, 'orders')).toEqual([
      [1, 'FLOUR', 'SALT'],
      [2, 'RYE', 'SLOW-YEAST'],
      [3, 'OATS'],
    ]);

    expect(await millrace('run', 'flows/reminders.js')).toMatchObject({ read: 0, written: 2 });
    expect(await storedResults(store, 'reminders')).toEqual([
      { after: '1d', invoice: 7n, tags: new Set(['a']), seal: Buffer.from([0, 255]) },
      { after: '2d', invoice: 2n ** 60n, sent: new Date('2024-12-24T18:00:00.123Z') },
    ]);

    expect(await deadLetters(store)).toMatchObject([
      { job: 'takings', message: { id: 3, shop: 'north' }, error: { message: 'the till is unknown' } },
    ]);
    exec(shop, "INSERT INTO sales VALUES (6, 'south')");
    expect(await millrace('run', 'flows/takings.js', '--drain')).toMatchObject({ read: 1, written: 1 });
    await millrace('dead-letters', 'replay', 'takings');
    expect(await storedResults(store, 'takings')).toEqual([
      ['south', 2, 5, 6],
      ['north', 1, 4, 3],
    ]);
    expect(await deadLetters(store)).toEqual([]);

    expect(query(shop, 'SELECT id FROM entries').flat()).toEqual(range(6, 11));
    await millrace('run', 'flows/plan.js');
    expect(query(shop, 'SELECT id FROM entries').flat()).toEqual(range(12, 11));
    expect(await storedResults(store, 'plan')).toEqual([['before', 12]]);

    const service = await serve(join(cwd, 'flows/daily.js'), { store, http: false });
    onTestFinished(() => service.stop());
    await expect
      .poll(() => storedResults(store, 'daily'), { timeout: 60_000 })
      .toEqual([1, 2, 3, 4].map((day) => `2025-01-0${day}T06:00:00.000Z`));
    await expect.poll(() => service.jobs()[0]!.runCount).toBe(0);
    expect(await storedResults(store, 'daily')).toHaveLength(4);
    expect((await history()).filter((entry) => entry.endsWith('interrupted'))).toEqual(killed);
  });
});
