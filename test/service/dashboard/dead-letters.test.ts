import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { cli } from '../../support/cli.ts';
import { describeInChromium, geocodeProject, visit } from '../../support/dashboard.ts';
import { projectOf, startService } from '../../support/http-service.ts';
import { range } from '../../support/flows.ts';
import { geocoding } from '../../support/geocode.ts';
import { serveJson } from '../../support/json-server.ts';

const ORDERS = `
  build: () => read(jsonl('orders.jsonl'), { skip: { limit: 100 } })
    .transform((order, { log }) => {
      if (order.note) log.warn(order.note);
      if (order.amount < 0) throw new Error('below zero: ' + (order.note ?? order.id));
      return order;
    })
    .write(results('orders'))`;

async function serveAfterRun(orders) {
  const files = projectOf({ orders: ORDERS });
  files.write('orders.jsonl', orders.map((order) => `${JSON.stringify(order)}\n`).join(''));
  const run = await cli(['run', ...files.modules, '--json'], { cwd: files.path() });
  return { ...(await startService(files)), execution: JSON.parse(run.stdout).execution };
}

describeInChromium('dead letters on the dashboard', () => {
  test('one is corrected and replayed, and arrives in the results once', async () => {
    const { url } = await serveAfterRun([
      { id: 1, amount: 5 },
      { id: 2, amount: -7 },
    ]);
    const { page, card, press } = await visit(url);
    await page.getByRole('link', { name: 'orders has 1 dead letter' }).click();
    await page.getByRole('link', { name: /orders.jsonl line 2/ }).click();
    await page.getByText('below zero: 2').first().waitFor();

    await press('Correct');
    expect(await page.getByRole('button', { name: 'Replay' }).count()).toBe(0);
    await page.getByRole('textbox', { name: 'Message' }).fill('{\n"id": 2,\n"amount": 7,\n}');
    await press('Save');
    await page.getByRole('alert').getByText('in line 4').waitFor();
    await page.getByRole('textbox', { name: 'Message' }).fill('{ "id": 2, "amount": 7 }');
    await press('Save');
    await card('Details').getByText('Corrected').waitFor();
    await press('Replay');
    await page.getByText('No dead letters').waitFor();

    await page.getByRole('link', { name: 'Results' }).click();
    await expect
      .poll(() => card('orders').locator('code').allTextContents())
      .toEqual(['{"id":2,"amount":7}', '{"id":1,"amount":5}']);
  });

  test('a replay that might repeat a message is refused with the reason, and can be forced', async () => {
    const files = projectOf({
      unique: `build: () => read(from([1, 2]), { skip: { limit: 1 } })
        .transform((n) => (n === 1 || process.getBuiltinModule('fs').existsSync('mended') ? n : Promise.reject(new Error('bad'))))
        .dedupe((n) => n)
        .write(results('unique'))`,
    });
    await cli(['run', ...files.modules], { cwd: files.path() });
    files.write('mended', '');
    const { url, send } = await startService(files);
    const { page, card, press, confirm } = await visit(`${url}/#/dead-letters`);
    await card('Oldest first').getByRole('link').click();
    await card('Details').waitFor();
    await press('Replay');
    await press('Replay anyway');
    await page.getByRole('dialog').getByText('forgotten its keys').waitFor();
    await confirm('Replay anyway');
    await page.getByText('No dead letters').waitFor();
    expect((await send('GET', '/api/results/unique')).json.items).toMatchObject([{ value: 1 }, { value: 2 }]);
  });

  test('a part of a group is corrected, and the running flow takes the replay', async () => {
    const provider = await serveJson(({ url }) => (url.includes('Upper') ? [400, 'no such town'] : [200, ['found']]));
    const { url } = await startService(geocodeProject(), {
      env: { ...(await geocoding(1)), GEOCODER_URL: provider.url },
    });
    const { page, card, press, confirm } = await visit(`${url}/#/dead-letters`);
    await press('Replay all');
    await confirm('Replay all');
    await expect.poll(() => page.getByRole('status').textContent()).toContain('1 failed again');

    await card('Oldest first').getByRole('link').click();
    await press('Correct');
    await page.getByRole('textbox', { name: 'Message of part 1' }).fill('1 Weir Road, Old Town');
    await press('Save');
    await card('Details').getByText('Corrected').waitFor();
    await press('Replay');
    await page.getByText('No dead letters').waitFor();
    expect(provider.seen.filter((call) => call.url.includes('Old'))).toHaveLength(1);
    await page.getByRole('link', { name: 'Results' }).click();
    await card('geocoded').getByText('"parts":[["found"],["found"]]').waitFor();
  });

  test('they are paged, searched by a link that can be shared, exported and discarded', async () => {
    const { url } = await serveAfterRun(
      range(30).map((id) => ({ id, amount: -1, ...(id > 27 && { note: 'late & lost' }) })),
    );
    const first = await visit(`${url}/#/dead-letters`);
    const rows = ({ card }) => card('Oldest first').locator('tbody tr').count();
    await expect.poll(() => rows(first)).toBe(25);
    await first.page.getByRole('link', { name: 'Next' }).click();
    await expect.poll(() => rows(first)).toBe(5);
    await first.page.getByRole('searchbox').fill('late & lost');
    await expect.poll(() => rows(first)).toBe(3);

    const second = await visit(first.page.url());
    const { page, press, confirm } = second;
    await expect.poll(() => rows(second)).toBe(3);
    expect(await page.getByRole('searchbox').inputValue()).toBe('late & lost');
    const [download] = await Promise.all([page.waitForEvent('download'), press('Export')]);
    expect(readFileSync(await download.path(), 'utf8').match(/below zero/g)).toHaveLength(3);
    await page.getByLabel('Choose all on this page').check();
    await press('Discard');
    await page.getByRole('dialog', { name: 'Discard 3 dead letters?' }).waitFor();
    await confirm('Discard');
    await page.getByText('No dead letter matches').waitFor();
    await page.getByRole('link', { name: 'Dead letters 27' }).waitFor();
  });

  test('markup in a message stays text, in letters, errors, results and logs', async () => {
    const note = '<img src=x onerror=document.title=1><b>bold</b>';
    const { url, execution } = await serveAfterRun([
      { id: 1, amount: 1, note },
      { id: 2, amount: -1, note },
    ]);
    const { page, card } = await visit(`${url}/#/dead-letters`);
    const expectText = async (place) => {
      await place.getByText(note).first().waitFor();
      expect(await page.locator('main :is(img, b)').count()).toBe(0);
    };
    await expectText(card('Oldest first'));
    await page.getByRole('link', { name: /line 2/ }).click();
    await expectText(card('Message'));
    await page.goto(`${url}/#/results/orders`);
    await page.locator('summary').click();
    await expectText(page.locator('pre'));
    await page.goto(`${url}/#/executions/${execution}`);
    await expectText(card('Recent logs'));
  });
});
