import { deepStrictEqual, ok } from 'node:assert';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout } from 'node:timers/promises';
import Database from 'better-sqlite3';
import { levels } from 'pino';
import type { Browser, Page } from 'playwright-core';
import { startChromium } from '../scripts/chromium.ts';
import { compete, type Contender } from './support/contest.ts';
import { checkQuery, writePayments } from './support/payments.ts';
import { program, projectFile } from './support/programs.ts';

const ROWS = 3e6;

/** What a scraper asks for each second, and what the dashboard does on the page of a running execution. */
function watchedPaths(execution: string): string[] {
  const page = `api/executions/${execution}`;
  return ['metrics', 'api/overview', page, `${page}/live?since=0`, `${page}/logs`];
}

interface LogLine {
  msg: string;
  url: string;
  durationMs: number;
}

/** Resolves with the next line that says this. */
async function logged(lines: AsyncIterator<string>, message: string): Promise<LogLine> {
  for (let next; !(next = await lines.next()).done;) {
    const line = JSON.parse(next.value) as LogLine & { level: number };
    ok(line.level < levels.values.error!, next.value);
    if (line.msg === message) return line;
  }
  throw new Error(`the service ended before it had said '${message}'`);
}

/** Asks once a second until the signal fires, and returns how long each answer took. */
async function keepAsking(url: string, until: AbortSignal): Promise<number[]> {
  const times: number[] = [];
  while (!until.aborted) {
    const askedAt = performance.now();
    const reply = await fetch(url);
    const body = await reply.text();
    ok(reply.ok, `${url} answered ${reply.status}: ${body}`);
    times.push(performance.now() - askedAt);
    await setTimeout(Math.max(0, 1000 - times.at(-1)!), undefined, { signal: until }).catch(() => {});
  }
  return times;
}

/** A watcher is a program that sends the dashboard's requests, or a browser that has it open. Either also scrapes. */
function loader(input: string, expected: unknown, watcher?: 'program' | Browser): Contender {
  const isWatched = watcher !== undefined;
  return async (folder) => {
    const database = join(folder, 'payments.db');
    const args = [
      'serve',
      projectFile('bench/flows/load.js'),
      '--store',
      join(folder, 'store.db'),
      '--port',
      '0',
      '--trust-local',
    ];
    const service = spawn(process.execPath, [projectFile('dist/cli.js'), ...args], {
      env: { ...process.env, INPUT: input, DATABASE_URL: `sqlite:${database}`, MILLRACE_LOG_LEVEL: 'info' },
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    const exited = once(service, 'exit');
    let page: Page | undefined;
    try {
      const lines = createInterface(service.stderr)[Symbol.asyncIterator]();
      const { url } = await logged(lines, 'listening');
      await logged(lines, 'serving');
      // A service is scraped long before a load begins.
      if (isWatched) await (await fetch(`${url}/metrics`)).text();
      if (typeof watcher === 'object') {
        page = await watcher.newPage();
        await page.goto(url);
        await page.locator('tbody tr').waitFor();
      }
      const launch = { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{}' };
      const { execution } = (await (await fetch(`${url}/api/jobs/load/launch`, launch)).json()) as {
        execution: string;
      };
      const done = new AbortController();
      const paths = page ? ['metrics'] : isWatched ? watchedPaths(execution) : [];
      const [{ durationMs }, , ...answers] = await Promise.all([
        logged(lines, 'completed').finally(() => done.abort()),
        page?.goto(`${url}/#/executions/${execution}`).then(() => page!.locator('.stage .rate').first().waitFor()),
        ...paths.map((path) => keepAsking(`${url}/${path}`, done.signal)),
      ]);

      const db = new Database(database);
      deepStrictEqual(db.prepare(checkQuery('length')).raw().get(), expected);
      db.close();
      const peak = /VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${service.pid}/status`, 'utf8'))![1];
      const times = answers.flat().toSorted((a, b) => a - b);
      const note = `${times.length} answers, median ${times[times.length >> 1]?.toFixed()} ms, slowest ${times.at(-1)?.toFixed()} ms`;
      return {
        seconds: durationMs / 1000,
        stdout: '',
        megabytes: (Number(peak) * 1024) / 1e6,
        ...(isWatched && { note }),
      };
    } finally {
      await page?.close();
      service.kill();
      await exited;
    }
  };
}

/** An operator's browser runs on another machine. Here it takes cores from the load, so its run has no target. */
export async function benchWatching(base: string): Promise<void> {
  const input = join(base, 'payments.csv');
  const expected = writePayments(input, ROWS);
  await compete(base, {
    title: 'Three million CSV rows into SQLite under millrace serve, with metrics and the dashboard asked each second',
    count: ROWS,
    rounds: 9,
    contenders: { unwatched: loader(input, expected), watched: loader(input, expected, 'program') },
    targets: [['watched', 0.95, 'unwatched']],
  });
  const browser = await startChromium(program('chromium'));
  try {
    await compete(base, {
      title: 'The same load, with the dashboard open in a Chromium that shares its cores',
      count: ROWS,
      rounds: 5,
      contenders: { 'no page open': loader(input, expected), 'a page open': loader(input, expected, browser) },
    });
  } finally {
    await browser.close();
  }
}
