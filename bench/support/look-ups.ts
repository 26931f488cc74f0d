import { ok } from 'node:assert';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { type Counts, shifted, type Usage, usageOf } from '../../scripts/stand-in-provider/counts.ts';
import { LIMIT_KINDS, type LimitKind } from '../../src/testing/api/limits.ts';
import { spawnProvider } from '../../scripts/stand-in-provider/spawn.ts';
import { isChosen } from './contest.ts';
import { flowArguments } from './programs.ts';

export const LONGEST_REPLY = 500;

export interface Case {
  name: string;
  kind: LimitKind;
  rate: number;
  /** In bench/flows. Default `look-ups`. */
  flow?: 'pages' | 'child-pages';
}

/** Flows that have more calls to make than their provider allows. Seconds count from its first request. */
export interface Trial extends Case {
  seconds: number;
  isDeclared: boolean;
  /** How many run, on one store. Default 1. */
  processes?: number;
  events?: [second: number, event: { limit: number } | 'kill one'][];
}

export function casesOf(rates: number[], suffix = ''): Case[] {
  return rates.flatMap((rate) => LIMIT_KINDS.map((kind) => ({ name: `${rate}/s ${kind}${suffix}`, kind, rate })));
}

/** Runs the cases side by side, and prints the line that each gives. */
export async function runTogether(cases: Case[], run: (each: Case) => Promise<string>): Promise<void> {
  const chosen = cases.filter(({ name }) => isChosen(name));
  const results = await Promise.allSettled(chosen.map(run));
  for (const [at, result] of results.entries()) {
    if (result.status === 'rejected') throw result.reason;
    console.log(`  ${chosen[at]!.name.padEnd(32)}${result.value}`);
  }
}

export function describeUsage({ used, refused, requests }: Usage): string {
  return `${(used * 100).toFixed(1).padStart(5)}% used, ${refused} of ${requests.toLocaleString('en')} refused`;
}

export function usageBetween(counts: Counts, from: number, to: number, rate: number): Usage {
  return usageOf(counts, from * 1000, to * 1000, rate);
}

export function writeIds(path: string, count: number): void {
  writeFileSync(path, Array.from({ length: count }, (_, at) => `{"id":${at + 1}}\n`).join(''));
}

/** Returns the provider's counts, in milliseconds from its first request. */
export async function runTrial(base: string, trial: Trial): Promise<Counts> {
  const { kind, rate, seconds, isDeclared, processes = 1, events = [], flow = 'look-ups' } = trial;
  const folder = mkdtempSync(join(base, 'trial-'));
  const INPUT = join(folder, 'ids.jsonl');
  writeIds(INPUT, rate * (seconds + 10));
  const provider = await spawnProvider({ limit: { kind, count: rate }, longestReply: LONGEST_REPLY, retryAfter: 1 });
  const CONCURRENCY = String(Math.max(16, Math.ceil((1.2 * rate * LONGEST_REPLY) / 1000)));
  const shared = {
    ...process.env,
    INPUT,
    CONCURRENCY,
    WORK: 'offset',
    API_URL: provider.url,
    RATE: isDeclared ? `${rate}/s` : undefined,
  };
  let log = '';
  const flows = Array.from({ length: processes }, (_, at) => {
    const env = { ...shared, JOB: `look-ups-${at}`, OUTPUT: join(folder, `items-${at}.jsonl`) };
    const child = spawn(process.execPath, flowArguments(`bench/flows/${flow}.js`, folder), {
      env,
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    child.stderr.on('data', (data: Buffer) => (log += data.toString()));
    return { child, closed: once(child, 'close') };
  });
  const checkRunning = (): void =>
    ok(
      flows.every(({ child }) => child.exitCode === null),
      `a flow ended early:\n${log}`,
    );
  try {
    let startedAt: number | undefined;
    while ((startedAt = (await provider.counts()).accepted[0]) === undefined) await setTimeout(200).then(checkRunning);
    const reach = (second: number): Promise<void> =>
      setTimeout(startedAt + second * 1000 - performance.now()).then(checkRunning);
    for (const [second, event] of events) {
      await reach(second);
      if (event === 'kill one') flows[0]!.child.kill('SIGKILL');
      else provider.setLimit(event.limit);
    }
    await reach(seconds);
    return shifted(await provider.counts(), -startedAt);
  } finally {
    for (const { child } of flows) child.kill('SIGKILL');
    await Promise.all(flows.map(({ closed }) => closed));
    provider.close();
  }
}
