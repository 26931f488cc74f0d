import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { describeInChromium, factsIn, geocodeProject, visit } from '../../support/dashboard.ts';
import { projectOf, startService } from '../../support/http-service.ts';
import { geocoding } from '../../support/geocode.ts';
import { serveJson } from '../../support/json-server.ts';

const COUNT = `
  params: z.object({ to: z.coerce.number().int().describe('The last number'), unit: z.enum(['kg', 'lb']).default('kg') }),
  build: ({ params }) => read(from(Array.from({ length: params.to }, (_, n) => n + 1 + params.unit))).write(results('weights'))`;

/** Goes slowly until there is a file called `hurry`. */
const SLOW = `
  build: () => read(from(Array.from({ length: 2000 }, (_, n) => n)), { chunk: 5 })
    .transform(async (n) => {
      if (!process.getBuiltinModule('fs').existsSync('hurry')) await new Promise((resolve) => setTimeout(resolve, 30));
      return n;
    }, { concurrency: 1 })
    .write(results('numbers'))`;

describeInChromium('jobs on the dashboard', () => {
  test('a job is launched from a form of its parameters, and its results arrive', async () => {
    const { url } = await startService(projectOf({ count: COUNT }));
    const { page, card, press, confirm, hasStatus, errors } = await visit(`${url}/#/results/weights`);
    await page.getByText('No results yet').waitFor();
    const other = await visit(url);
    await other.card('Jobs').getByRole('link', { name: 'count' }).click();
    await other.page.getByText('Nothing has run yet').waitFor();
    await other.press('Launch…');
    await other.page.getByText('The last number').waitFor();
    await other.page.getByRole('textbox', { name: 'to' }).fill('3');
    await other.page.getByRole('combobox', { name: 'unit' }).selectOption('lb');
    await other.confirm('Launch');
    await other.hasStatus('Completed');
    expect(await factsIn(other.card('Totals'))).toMatchObject({ Read: '3', Written: '3', Parameters: 'to=3 unit=lb' });
    await expect.poll(() => card('weights').locator('code').allTextContents()).toEqual(['"3lb"', '"2lb"', '"1lb"']);

    await page.goto(other.page.url());
    await hasStatus('Completed');
    await press('Launch again…');
    await confirm('Launch');
    await page.getByRole('dialog').getByText('has already completed with these parameters').waitFor();
    await page.getByRole('textbox', { name: 'to' }).fill('many');
    await confirm('Launch');
    await page.getByRole('dialog').getByRole('alert').getByText('expected number').waitFor();
    expect(errors.splice(0)).toEqual([expect.stringContaining('422')]);
  });

  test('a flow shows what it waits for, and its consumers grow with its queue and shrink again', async () => {
    const env = { ...(await geocoding(400)), GEOCODER_RATE: '100/s' };
    const { url } = await startService(geocodeProject(), { env });
    const { page, card } = await visit(`${url}/#/jobs/geocode`);
    const queue = () => factsIn(page.getByRole('figure', { name: 'Queue addresses' }));

    await card('Flow').getByText('at the rate limit').waitFor();
    expect(await card('Flow').locator('.stage strong').allTextContents()).toEqual([
      'read',
      'split-1',
      'addresses',
      'transform-1',
      'aggregate-1',
      'write',
    ]);
    await expect.poll(async () => Number((await queue()).Consumers)).toBeGreaterThan(1);
    expect(await queue()).toMatchObject({ 'Grow above': '200', 'Shrink below': '20' });
    expect(await factsIn(page.getByRole('figure', { name: /^Quota/ }))).toMatchObject({ Limit: '100' });
    await expect
      .poll(() => card('Flow').locator('.stage', { hasText: 'transform-1' }).locator('.rate').textContent())
      .toMatch(/^[1-9][\d.]*\/s$/);

    await card('Flow').getByText('waits for input').waitFor();
    await expect.poll(queue, { timeout: 40_000 }).toMatchObject({ Depth: '0', Consumers: '1' });
  });

  test('a chart has the time before its page was opened', async () => {
    const { url, send } = await startService(geocodeProject(), { env: await geocoding(1) });
    const execution = async () => (await send('GET', '/api/overview')).json.flows[0]?.execution;
    await expect.poll(execution).toBeDefined();
    const address = `/api/executions/${await execution()}/live`;
    const live = async (since) => (await send('GET', `${address}?since=${since}`)).json.flows[0];
    await expect.poll(async () => (await live(0)).past.length, { timeout: 60_000 }).toBeGreaterThan(1);
    const [first, second] = (await live(0)).past;
    expect(second.queues).toEqual([{ name: 'addresses', depth: 0, consumers: 1 }]);
    expect((await live(first.at)).past[0]).toEqual(second);

    const { page, card } = await visit(`${url}/#/nowhere`);
    await page.route('**/live?since=*', (route) =>
      route.request().url().endsWith('=0') ? route.continue() : undefined,
    );
    await page.goto(`${url}/#/jobs/geocode`);
    await card('Flow').locator('.rate').first().waitFor();
    expect(await card('Flow').locator('.rate').allTextContents()).not.toContain('–');
  });

  test('a failing flow is restarted at once, and waiting launches are dropped', async () => {
    const files = projectOf({
      count: COUNT,
      stuck: `build: () => read(from([1])).transform(() => new Promise(() => {})).write(results('never'))`,
      feed: `build: () => poll(from([1]), { every: '1h' }).transform(() => {
        throw new FatalError('not yet');
      }).write(results('fed'))`,
    });
    const { url, send } = await startService(files, { args: ['--concurrency', '1', '--grace', '0s'] });
    const { page, card, press, confirm } = await visit(`${url}/#/jobs/feed`);
    await press('Restart now');
    await page.getByText('feed is restarting.').waitFor();

    await send('POST', '/api/jobs/stuck/launch');
    for (const to of [1, 2]) await send('POST', '/api/jobs/count/launch', { params: { to } });
    await page.goto(`${url}/#/jobs/count`);
    await expect.poll(() => card('Waiting to start').locator('tbody tr').count()).toBe(2);
    await press('Drop launches');
    await confirm('Drop launches');
    await page.getByText('Dropped 2 runs.').waitFor();
    await card('Waiting to start').waitFor({ state: 'detached' });
    expect((await send('GET', '/api/jobs/count')).json).toMatchObject({ state: 'idle', runs: [] });
  });

  test('a plan that has paused says where, and is resumed from there', async () => {
    const files = projectOf({
      close: `build: () => sequence(
        step('count', read(from([1])).write(results('counted'))),
        pause('sign-off'),
        step('book', read(from([2])).write(results('booked'))),
      )`,
    });
    const { url, send } = await startService(files);
    const { execution } = (await send('POST', '/api/jobs/close/launch')).json;
    const { page, press, hasStatus } = await visit(`${url}/#/executions/${execution}`);
    await page.getByText('It has paused at sign-off, as its plan says').waitFor();
    await press('Resume');
    await hasStatus('Completed');
    for (const name of ['counted', 'booked'])
      expect((await send('GET', `/api/results/${name}`)).json.items).toHaveLength(1);
  });

  test('a polling job is paused once that is confirmed, and resumed', async () => {
    const { url } = await startService(geocodeProject(), { env: await geocoding(1) });
    const { page, card, press, confirm, hasStatus, requests } = await visit(`${url}/#/jobs/geocode`);
    const history = () => card('History').locator('.badge').allTextContents();
    await hasStatus('Running');
    await press('Pause');
    await confirm('Cancel');
    expect(requests.filter((address) => address.endsWith('/pause'))).toEqual([]);
    await press('Pause');
    await confirm('Pause');
    await hasStatus('Paused');
    await expect.poll(history).toEqual(['Stopped']);

    await page.getByRole('link', { name: 'Overview' }).click();
    await card('Needs attention').getByRole('link', { name: 'geocode is paused' }).click();
    await press('Resume');
    await hasStatus('Running');
    await expect.poll(history).toEqual(['Running', 'Stopped']);
  });

  test('an execution is stopped, and resumed with each message written once', async () => {
    const files = projectOf({ slow: SLOW });
    const { url } = await startService(files);
    const { card, press, confirm, hasStatus } = await visit(`${url}/#/jobs/slow`);
    const written = async () => Number((await factsIn(card('Totals'))).Written?.replace(',', ''));
    await press('Launch…');
    await confirm('Launch');
    await expect.poll(written).toBeGreaterThan(0);
    await press('Stop');
    await confirm('Stop');
    await hasStatus('Stopped');
    expect(await written()).toBeLessThan(2000);

    writeFileSync(files.path('hurry'), '');
    await press('Resume');
    await hasStatus('Completed');
    expect(await written()).toBe(2000);
  });

  test('a resume asks for the secret that history does not keep', async () => {
    const files = projectOf({
      upload: `params: z.object({ password: z.string() }),
        build: ({ params }) => read(from([1]))
          .transform(() => process.getBuiltinModule('fs').appendFileSync('out/sent', params.password) ?? 'sent')
          .write(results('sent'))`,
    });
    const { url } = await startService(files);
    const { page, press, confirm, hasStatus } = await visit(`${url}/#/jobs/upload`);
    const password = page.locator('dialog [type=password]');
    await press('Launch…');
    await password.fill('open sesame');
    await confirm('Launch');
    await hasStatus('Failed');
    expect(await page.content()).not.toContain('sesame');

    mkdirSync(files.path('out'));
    await press('Resume…');
    await password.fill('open sesame');
    await confirm('Resume');
    await hasStatus('Completed');
    expect(readFileSync(files.path('out/sent'), 'utf8')).toBe('open sesame');
  });

  test('an outage needs attention, and is marked on its stage, until it ends', async () => {
    let isDown = true;
    const provider = await serveJson(() => (isDown ? [503, 'down for repairs'] : [200, []]));
    const { url } = await startService(geocodeProject(), {
      env: { ...(await geocoding(1)), GEOCODER_URL: provider.url },
    });
    const { page, card } = await visit(url);
    await card('Needs attention').getByText('down for repairs').waitFor();
    await expect.poll(() => page.title()).toBe('(1) Overview · Millrace');
    await card('Needs attention').getByRole('link', { name: 'geocode is held up' }).click();
    await card('Flow').locator('.stage', { hasText: 'transform-1' }).getByText('outage').waitFor();

    isDown = false;
    await page.getByRole('link', { name: 'Overview' }).click();
    await page.getByText('All is well').waitFor();
  });

  test("a plan's failure is on the overview, and leads to its steps, partitions, error and logs", async () => {
    const files = projectOf({
      nightly: `schedule: { cron: '30 2 1 1 *' }, build: () => sequence(
        step('load', read(jsonl('part-*.jsonl'), { partitions: 2 }).write(results('loaded'))),
        step('close', read(from([1]))
          .transform((_, { log }) => { log.warn('closing the day'); throw new Error('the books are locked'); })
          .write(results('closed'))),
      )`,
    });
    files.write('part-1.jsonl', '1\n2\n');
    files.write('part-2.jsonl', '3\n4\n');
    const { url } = await startService({
      ...files,
      modules: [...files.modules, files.write('broken.js', 'throw new Error("no such setting")')],
    });
    const { page, card, press, confirm, hasStatus } = await visit(`${url}/#/jobs/nightly`, {
      timezoneId: 'Asia/Tokyo',
    });
    await expect.poll(() => card('Next runs').locator('dd').first().textContent()).toMatch(/-01-01 11:30:00$/);
    await expect.poll(() => card('Plan').locator('.stage strong').allTextContents()).toEqual(['load', 'close']);
    await card('Plan').getByLabel('Step to show').selectOption('load');
    await card('Flow of load').getByText("the results 'loaded'").waitFor();
    await press('Launch…');
    await confirm('Launch');
    await hasStatus('Failed');

    await page.getByRole('link', { name: 'Overview' }).click();
    await card('Needs attention').getByText('no such setting').waitFor();
    await card('Needs attention').getByRole('link', { name: 'nightly has failed' }).click();
    await card('Steps').getByText('the books are locked').waitFor();
    expect(await card('Steps').locator('.badge').allTextContents()).toEqual([
      'Completed',
      'Completed',
      'Completed',
      'Failed',
    ]);
    expect(await card('Steps').locator('[data-title=Written]').allTextContents()).toEqual(['4', '2', '2', '0']);
    await card('Recent logs').getByText('closing the day').waitFor();
    await card('Recent logs').getByLabel('Step').selectOption('load');
    await card('Recent logs').getByText('closing the day').waitFor({ state: 'detached' });

    await press('Abandon');
    await confirm('Abandon');
    await hasStatus('Abandoned');
  });
});
