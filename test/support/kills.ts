import { setTimeout } from 'node:timers/promises';
import fc from 'fast-check';
import { expect } from 'vitest';
import { launch } from './cli.ts';

/** Kills a command that never ends, at seeded instants after it has begun its work. */
export async function killOften(args, { kills, longestLife, ...options }) {
  for (const life of fc.sample(fc.noBias(fc.nat(longestLife)), { seed: 7, numRuns: kills })) {
    const { child, said, ended } = launch(args, options);
    await said('"execution"');
    await setTimeout(life);
    child.kill('SIGKILL');
    expect(await ended).toMatchObject({ signal: 'SIGKILL' });
  }
}
