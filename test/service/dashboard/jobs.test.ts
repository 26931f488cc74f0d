import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { describeInChromium, factsIn, jobsFolder, startServe, visit } from '../../support/dashboard.ts';
import { root } from '../../support/folder.ts';
import { geocoding } from '../../support/geocode.ts';

const COUNT = `
  params: z.object({ to: z.coerce.number().int().describe('The last number'), unit: z.enum(['kg', 'lb']).default('kg') }),
  build: ({ params }) => m.read(m.from(Array.from({ length: params.to }, (_, n) => n + 1 + params.unit))).write(m.results('weights'))`;

/** Goes slowly until there is a file called `hurry`. */
const SLOW = `
  build: () => m.read(m.from(Array.from({ length: 2000 }, (_, n) => n)), { chunk: 5 })
    .transform(async (n) => {
      if (!process.getBuiltinModule('fs').existsSync('hurry')) await new Promise((resolve) => setTimeout(resolve, 30));
      return n;
    }, { concurrency: 1 })
    .write(m.results('numbers'))`;

describeInChromium('jobs on the dashboard', () => {
  test('a job is launched from a form of its parameters, and its results arrive', async () => {
    const { url } = await startServe(jobsFolder({ count: COUNT }));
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
    const files = { ...jobsFolder({}), modules: [join(root, 'flows/geocode.ts')] };
    const { url } = await startServe(files, { env });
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

  test('a polling job is paused once that is confirmed, and resumed', async () => {
    const files = { ...jobsFolder({}), modules: [join(root, 'flows/geocode.ts')] };
    const { url } = await startServe(files, { env: await geocoding(1) });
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
    const files = jobsFolder({ slow: SLOW });
    const { url } = await startServe(files);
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
});
