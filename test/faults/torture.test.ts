import { expect, test } from 'vitest';
import { BREAKS, copyBundle } from '../../scripts/torture/bundle.ts';
import { caseOf, type Choice, describeCase, EVERYTHING, SINKS, STORES } from '../../scripts/torture/cases.ts';
import { SharedServers } from '../../scripts/torture/servers.ts';
import { isEnough, torture } from '../../scripts/torture/torture.ts';
import { folder } from '../support/folder.ts';
import { describeWith } from '../support/servers.ts';

const LONG = 900_000;

test('a seed decides a case, and every store meets every sink', () => {
  const cases = (seed) => Array.from({ length: 27 }, (_, number) => caseOf(seed, number, EVERYTHING));
  expect(cases(1)).toEqual(cases(1));
  expect(cases(1)).not.toEqual(cases(2));
  expect(new Set(cases(1).map(({ store, sink }) => `${store} ${sink}`)).size).toBe(STORES.length * SINKS.length);
});

test.each(Object.entries(BREAKS))('the break %s still fits the bundle', (_, { edits }) => {
  expect(() => copyBundle(folder().path('copy'), edits)).not.toThrow();
});

test('a recovery that drops what the sink has committed is caught', { timeout: LONG }, async () => {
  const { edits, choice } = BREAKS['never-apply'];
  const reports = await torture({ seed: 1, kills: 200, parallel: 1, choice, edits, servers: new SharedServers({}) });
  expect(reports.at(-1)!.problems[0]).toMatch(/^output a: \d+ doubled/);
});

describeWith(
  'a short torture',
  ['postgres', 'mongodb'],
  (postgres, mongodb) => {
    test('loses and doubles nothing', { timeout: LONG }, async () => {
      // A full disk takes a user namespace, which not every machine allows.
      const choice: Choice = {
        ...EVERYTHING,
        sinks: ['sqlite', 'postgres', 'mongodb', 'file', 'results', 'queue'],
        faults: ['pause', 'cut', 'restart'],
      };
      const servers = new SharedServers({ postgres: postgres.process, mongodb: mongodb.process });
      // This seed's first six cases have all six shapes.
      const run = { seed: 50, kills: 10, strikes: 10, parallel: 6, choice, servers };
      const reports = await torture(run);
      expect(reports.flatMap((report) => report.problems.map((each) => [describeCase(report.case), each]))).toEqual([]);
      expect(isEnough(reports, run)).toBe(true);
    });
  },
  { own: true },
);
