import { deepStrictEqual, ok } from 'node:assert';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { linkSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Summary } from 'millrace';
import { writeDay } from '../scripts/day-end-input.ts';
import { compete, type Contender } from './support/contest.ts';
import { type Finished, flowArguments, timeFlow } from './support/programs.ts';

const FLOW = 'flows/day-end.ts';
const ENTRIES = 1_000_000;

/** In the order in which they start. */
const STEPS = ['check-totals', 'clear', 'load-statement', 'load-ledger', 'match', 'report'];
const KILLS_IN_EACH = 3;

export async function benchDayEnd(base: string): Promise<void> {
  const planted = writeDay(base, { entries: ENTRIES, faults: 1000, seed: Date.now() }).toSorted();
  /** How long each step takes, once that is known. */
  const durations = new Map<string, number>();

  const checked =
    (run: Contender): Contender =>
    async (folder) => {
      for (const name of ['statement.csv', 'ledger.csv']) linkSync(join(base, name), join(folder, name));
      const finished = await run(folder);
      const found = readFileSync(join(folder, 'day-end/breaks.csv'), 'utf8').trimEnd().split('\n').slice(1);
      deepStrictEqual(found.toSorted(), planted);
      return finished;
    };
  const finish = (folder: string): Promise<Finished> => timeFlow(FLOW, folder, {}, `folder=${folder}`);

  const straight: Contender = async (folder) => {
    const finished = await finish(folder);
    for (const { name, durationMs } of (JSON.parse(finished.stdout) as Summary).steps!) durations.set(name, durationMs);
    const times = STEPS.map((name) => `${name} ${(durations.get(name)! / 1000).toFixed(2)} s`);
    return { ...finished, note: times.join(', ') };
  };

  const killed: Contender = async (folder) => {
    const startedAt = performance.now();
    const kills = new Map<string, number>();
    for (const step of STEPS.flatMap((name) => Array<string>(KILLS_IN_EACH).fill(name))) {
      // All lives in a step are shorter than it is, so that each step is met.
      const life = (Math.random() * (durations.get(step) ?? 0)) / (KILLS_IN_EACH + 1);
      for (const name of await killIn(step, life, folder)) kills.set(name, (kills.get(name) ?? 0) + 1);
    }
    const finished = await finish(folder);
    const counts = STEPS.map((name) => `${name} ${kills.get(name) ?? 0}`);
    return {
      ...finished,
      seconds: (performance.now() - startedAt) / 1000,
      note: `in its last life, after kills in ${counts.join(', ')}`,
    };
  };

  await compete(base, {
    title: `The end of a day with ${ENTRIES.toLocaleString('en')} entries and ${planted.length.toLocaleString('en')} breaks`,
    count: ENTRIES,
    rounds: 1,
    contenders: { 'Straight through': checked(straight), 'Killed in every step': checked(killed) },
  });
}

/** Kills the job some time after that step or a later one has started. Returns the steps that were running. */
async function killIn(step: string, life: number, folder: string): Promise<Set<string>> {
  const child = spawn(process.execPath, [...flowArguments(FLOW, folder), `folder=${folder}`], {
    env: { ...process.env, MILLRACE_LOG_LEVEL: 'info' },
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const closed = once(child, 'close');
  const running = new Set<string>();
  let timer: NodeJS.Timeout | undefined;
  let last = '';
  for await (last of createInterface(child.stderr)) {
    const [, started] = /"(?:starting|resuming) step ([\w-]+)"/.exec(last) ?? [];
    const [, completed] = /"step ([\w-]+) has completed"/.exec(last) ?? [];
    if (completed) running.delete(completed);
    if (!started) continue;
    running.add(started);
    if (STEPS.indexOf(started) >= STEPS.indexOf(step)) timer ??= setTimeout(() => child.kill('SIGKILL'), life);
  }
  await closed;
  clearTimeout(timer);
  ok(!child.exitCode, `the job has failed: ${last}`);
  return running;
}
