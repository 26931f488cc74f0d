import { join } from 'node:path';
import type { Page } from 'playwright-core';
import { startChromium } from '../scripts/chromium.ts';
import { program, projectFile } from './support/programs.ts';
import { seedHistory } from './support/seed-history.ts';
import { withService } from './support/service.ts';

const EXECUTIONS = Number(process.env.BENCH_COUNT || 1_000_000);
const ROUNDS = 9;
const TARGET = 100;

/** A page's place in the address, and selectors that all match once its content is there. */
type View = [fragment: string, ...content: string[]];

/** Times each page of the dashboard in Chromium, until the frame that shows its content, on a store with a long history. */
export async function benchDashboard(base: string): Promise<void> {
  const chromium = program('chromium');
  const store = join(base, 'store.db');
  await seedHistory(store, EXECUTIONS);
  const modules = ['entries', 'nightly'].map((name) => projectFile(`bench/flows/served/${name}.js`));
  const args = [projectFile('dist/cli.js'), 'serve', ...modules, '--store', store, '--port', '0', '--trust-local'];
  await withService(args, { FOLDER: base }, async ({ url }) => {
    const views = await viewsOf(url);
    const browser = await startChromium(chromium);
    try {
      const page = await browser.newPage();
      await page.goto(url.href);
      console.log(`\nThe dashboard with ${EXECUTIONS.toLocaleString('en')} executions stored (ms: median, slowest)`);
      console.log(`  ${''.padEnd(32)}${'by a link'.padStart(16)}${'by a reload'.padStart(16)}`);
      for (const [name, view] of Object.entries(views)) {
        const [followed, reloaded] = [await rounds(() => follow(page, view)), await rounds(() => reload(page, view))];
        const cells = [followed, reloaded].flatMap((times) => [times[ROUNDS >> 1]!, times.at(-1)!]);
        const miss = Math.max(...followed, ...reloaded) < TARGET ? '' : `  (target ${TARGET}, missed)`;
        console.log(`  ${name.padEnd(32)}${cells.map((time) => time.toFixed(0).padStart(8)).join('')}${miss}`);
      }
    } finally {
      await browser.close();
    }
  });
}

/** Runs a job, so that there are results and dead letters to show. */
async function viewsOf(url: URL): Promise<Record<string, View>> {
  const firstId = async (list: string): Promise<string> => {
    for (;;) {
      const { items } = (await (await fetch(new URL(`api/${list}`, url))).json()) as { items: { id: string }[] };
      if (items[0]) return items[0].id;
    }
  };
  await fetch(new URL('api/jobs/entries/launch', url), {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ params: { file: 'today', region: 'north' } }),
  });
  const letter = await firstId('dead-letters?job=entries');
  const old = await firstId(`executions?until=${new Date(Date.now() - 10 * 86_400_000).toISOString()}`);
  return {
    overview: ['', 'tbody tr'],
    'a job and its history': ['jobs/entries', 'tbody tr', '.stage'],
    executions: ['executions', 'tbody tr'],
    'executions of ten days ago': [`executions?after=${old}`, 'tbody tr'],
    "one job's failed executions": ['executions?job=job-7&status=failed', 'tbody tr'],
    'an execution and its logs': [`executions/${old}`, '.log li', 'tbody tr'],
    results: ['results/entries', '.result'],
    'dead letters': ['dead-letters', 'tbody .tick', 'tbody .actions'],
    'a dead letter': [`dead-letters/entries/${letter}`, '.text-block'],
  };
}

async function rounds(measure: () => Promise<number>): Promise<number[]> {
  const times: number[] = [];
  while (times.length < ROUNDS) times.push(await measure());
  return times.toSorted((a, b) => a - b);
}

/** Code for the page that gives its time just after the first frame with the content. */
function shownAt(content: string[]): string {
  return `new Promise((resolve) => requestAnimationFrame(function look() {
    if (!${JSON.stringify(content)}.every((selector) => document.querySelector(selector))) requestAnimationFrame(look);
    else setTimeout(() => resolve(performance.now()));
  }))`;
}

async function follow(page: Page, [fragment, ...content]: View): Promise<number> {
  await page.evaluate(`location.hash = '#/nowhere'`);
  await page.getByText('There is no such page').waitFor();
  return page.evaluate(`(async (start) => {
    location.hash = '#/${fragment}';
    return (await ${shownAt(content)}) - start;
  })(performance.now())`);
}

/** From the start of the navigation, so with the fetching and starting of the dashboard itself. */
async function reload(page: Page, [, ...content]: View): Promise<number> {
  await page.reload({ waitUntil: 'commit' });
  return page.evaluate(shownAt(content));
}
