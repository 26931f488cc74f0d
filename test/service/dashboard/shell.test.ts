import { request } from 'node:http';
import { expect, test } from 'vitest';
import { describeInChromium, visit } from '../../support/dashboard.ts';
import { projectOf, startService } from '../../support/http-service.ts';
import { serve } from '../../support/server.ts';

const TOKEN = 'a-token-for-this-test';

const GREET = `
  params: z.object({ name: z.string() }),
  build: ({ params }) => read(from([params.name])).transform((name) => name).write(results('greetings'))`;

const launchJob = (url, name) =>
  fetch(`${url}/api/jobs/greet/launch`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ params: { name } }),
  }).then((reply) => reply.json());

describeInChromium("the dashboard's shell", () => {
  test('behind a path prefix, it asks for the token and keeps to the prefix', async () => {
    const { url } = await startService(projectOf({ greet: GREET }), { env: { MILLRACE_TOKEN: TOKEN } });
    const proxy = await serve((incoming, outgoing) => {
      const { method, headers } = incoming;
      const onward = request(url + incoming.url!.replace('/team/millrace', ''), { method, headers }, (reply) =>
        reply.pipe(outgoing.writeHead(reply.statusCode!, reply.headers)),
      );
      incoming.pipe(onward.on('error', () => outgoing.destroy()));
    });
    const { page, press, confirm, hasStatus, requests } = await visit(`${proxy}/team/millrace/#/jobs/greet`);
    await page.getByLabel('Token').fill('a-guess');
    await press('Sign in');
    await page.getByText('That is not the token').waitFor();
    await page.getByLabel('Token').fill(` ${TOKEN} `);
    await press('Sign in');
    await press('Launch…');
    await page.getByRole('textbox', { name: 'name' }).fill('world');
    await confirm('Launch');
    await hasStatus('Completed');

    await page.reload();
    await hasStatus('Completed');
    await press('Sign out');
    await page.reload();
    await page.getByRole('heading', { name: 'Sign in' }).waitFor();
    expect(requests.filter((address) => address.includes(TOKEN))).toEqual([]);
  });

  test('a page shows its content before the overview has come, and a reload fetches no file again', async () => {
    const { url } = await startService(projectOf({ greet: GREET }));
    const { execution } = await launchJob(url, 'world');
    const { page, card, hasStatus } = await visit(`${url}/#/executions/${execution}`);
    await hasStatus('Completed');
    await page.reload();
    await hasStatus('Completed');
    const sizes = `performance.getEntriesByType('resource').filter(({ name }) => name.includes('/app.')).map((file) => file.transferSize)`;
    expect(await page.evaluate(sizes)).toEqual([0, 0]);

    await page.route('**/api/overview', () => {});
    await page.reload();
    await hasStatus('Completed');
    await page.goto(`${url}/#/jobs/greet`);
    await card('History').getByText('Completed').last().waitFor();
  });

  test('a job is found and launched by the keyboard alone, with the focus in view', async () => {
    const { url } = await startService(projectOf({ other: GREET, greet: GREET }));
    const { page, card, hasStatus } = await visit(url);
    const { keyboard } = page;
    const focused = () =>
      page.evaluate(`[document.activeElement.textContent, getComputedStyle(document.activeElement).outlineStyle]`);
    await card('Jobs').waitFor();
    await keyboard.press('Tab');
    expect(await focused()).toEqual(['Skip to the content', 'solid']);
    await keyboard.type('/gre');
    await card('Jobs').getByRole('link', { name: 'other' }).waitFor({ state: 'detached' });
    await keyboard.press('Tab');
    await keyboard.press('Tab');
    expect(await focused()).toEqual(['greet', 'solid']);
    await keyboard.press('Enter');

    await page.getByRole('link', { name: 'greetings' }).waitFor();
    for (let times = 0; times < 3; times++) await keyboard.press('Tab');
    expect(await focused()).toEqual(['Launch…', 'solid']);
    await keyboard.press('Enter');
    await page.getByRole('dialog').waitFor();
    await keyboard.press('Escape');
    await page.locator('dialog').waitFor({ state: 'detached' });
    expect(await focused()).toEqual(['Launch…', 'solid']);
    await keyboard.press('Enter');
    await page.getByRole('dialog').waitFor();
    await keyboard.type('world\n');
    await hasStatus('Completed');

    await keyboard.type('gr');
    await card('greetings').getByText('"world"').waitFor();
    await keyboard.press('j');
    await keyboard.press('Enter');
    await card('greetings').locator('pre').waitFor();
  });

  test('it asks for nothing while hidden, says when the service is gone, and recovers by itself', async () => {
    const files = projectOf({ greet: GREET });
    const service = await startService(files);
    const { page, card, errors, requests } = await visit(service.url);
    await page.clock.install();
    await page.reload();
    await card('Jobs').waitFor();
    const hide = (hidden) =>
      page.evaluate(
        `Object.defineProperty(document, 'hidden', { value: ${hidden}, configurable: true }); document.dispatchEvent(new Event('visibilitychange'))`,
      );
    await hide(true);
    await page.evaluate(`fetch('livez')`);
    await page.clock.runFor(600_000);
    await page.evaluate(`fetch('readyz')`);
    await expect.poll(() => requests.slice(-2)).toEqual([`${service.url}/livez`, `${service.url}/readyz`]);

    service.child.kill('SIGKILL');
    await service.ended;
    await hide(false);
    await page.getByText('The connection to the service is lost.').waitFor();
    expect(await card('Jobs').getByRole('link').allTextContents()).toEqual(['greet']);
    await startService(files, { args: ['--port', new URL(service.url).port] });
    await launchJob(service.url, 'again');
    await card('Jobs')
      .getByRole('link', { name: /Completed/ })
      .waitFor();
    expect(await page.getByRole('alert').count()).toBe(0);
    expect(errors.splice(0).filter((text) => !text.includes('net::ERR_'))).toEqual([]);
  });

  test("each page fits a phone, and the theme follows the system's until it is switched", async () => {
    const { url } = await startService(projectOf({ greet: GREET }));
    const { execution } = await launchJob(url, 'long'.repeat(100));
    const { page, press, errors } = await visit(url, { viewport: { width: 360, height: 740 }, colorScheme: 'dark' });
    const pages = {
      '': 'Last execution',
      'jobs/greet': 'longlong',
      executions: 'longlong',
      [`executions/${execution}`]: 'Counts by stage',
      results: 'longlong',
      'dead-letters': 'No dead letters',
      'executions/none': 'Not found',
      nowhere: 'no such page',
    };
    for (const [path, text] of Object.entries(pages)) {
      await page.goto(`${url}/#/${path}`);
      await page.reload();
      await page.getByText(text).first().waitFor({ state: 'attached' });
      expect([path, await page.evaluate('document.documentElement.scrollWidth')]).toEqual([path, 360]);
    }
    expect(errors.splice(0).filter((text) => !text.includes('404'))).toEqual([]);

    const ground = () => page.evaluate('getComputedStyle(document.body).backgroundColor');
    expect(await ground()).toBe('rgb(15, 19, 24)');
    await press('Use the light theme');
    await page.reload();
    expect(await ground()).toBe('rgb(245, 246, 248)');
  });
});
