import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import { sleep } from 'millrace/kit';
import { VirtualClock } from 'millrace/testing';
import { expect, test } from 'vitest';
import { folder } from '../support/folder.ts';
import { serve } from '../support/server.ts';

test('timers fire in their order, each at its own time', async () => {
  const clock = new VirtualClock(new Date(0));
  const fired: number[] = [];
  for (const delay of [3000, 1000, 90_000]) clock.setTimer(delay, () => fired.push(clock.now()));
  clock.setTimer(2000, () => fired.push(-1))();
  await clock.advance('1m');
  expect([fired, clock.now()]).toEqual([[1000, 3000], 60_000]);
  await expect(clock.advance('soon')).rejects.toThrow('the time to advance by must be a duration');
});

test.each<[string, (clock: VirtualClock) => Promise<unknown>]>([
  [
    'the process computes',
    async () => {
      for (let turn = 0; turn < 500; turn++) await setImmediate();
    },
  ],
  ['a file is read', () => readFile(new URL(import.meta.url))],
  [
    'an HTTP request waits',
    async () =>
      (await fetch(await serve((_, response) => void setTimeout(30).then(() => response.end('late'))))).text(),
  ],
  ['work is held', (clock) => clock.hold(setTimeout(30))],
])('time stands still while %s', async (_, work) => {
  const clock = new VirtualClock(new Date(0));
  const timeout = sleep(clock, 1);
  expect(await clock.runUntil(work(clock).then(() => clock.now()))).toBe(0);
  await clock.runUntil(timeout);
});

test('time stands still while a loader on another thread imports a module', async () => {
  const project = folder();
  project.write(
    'slow-loader.js',
    `import { setTimeout } from 'node:timers/promises';
    export const load = async (url, context, next) => (await setTimeout(url.endsWith('late.js') ? 100 : 0), next(url, context));`,
  );
  project.write('late.js', '');
  const main = project.write(
    'main.js',
    `import { register } from 'node:module';
    import { VirtualClock } from 'millrace/testing';
    register('./slow-loader.js', import.meta.url);
    const clock = new VirtualClock(new Date(0));
    const importedAt = import('./late.js').then(() => clock.now());
    await clock.advance('1m');
    process.stdout.write(String(await importedAt));`,
  );
  expect((await promisify(execFile)(process.execPath, [main])).stdout).toBe('0');
});

test('two clocks can run side by side', async () => {
  const ends = [new VirtualClock(new Date(0)), new VirtualClock(new Date(0))].map(async (clock) => {
    for (let day = 0; day < 100; day++) await clock.runUntil(sleep(clock, 86_400_000));
    return clock.now();
  });
  expect(await Promise.all(ends)).toEqual([8.64e9, 8.64e9]);
});
