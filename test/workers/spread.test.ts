import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Agendas, Run } from '../../src/service/agenda.ts';
import { PATIENCE, spread } from '../../src/service/spread.ts';
import { range } from '../support/flows.ts';

const claimBy = (replica) => ({ id: '', replica, at: 0 });

function boardOf(owners: (string | undefined)[]) {
  const runs = owners.map((owner, at): Run => ({
    id: String(at),
    cause: 'polling',
    isEndless: true,
    claim: owner === undefined ? undefined : claimBy(owner),
  }));
  const agendas: Agendas = new Map([['job', { runs }]]);
  /** One worker's round: it lets go of what others want, and takes what it may. */
  function round(me, workers, { freeFor = 0, isMisfit = false } = {}) {
    for (const run of runs) if (run.wantedBy && run.claim?.replica === me) run.claim = undefined;
    const openings = runs.map((lane) => ({ lane, isMisfit, freeFor: lane.claim ? undefined : freeFor }));
    const taken = spread(agendas, openings, me, new Set(workers));
    for (const lane of taken) Object.assign(lane, { claim: claimBy(me), wantedBy: undefined });
    return taken.length;
  }
  return { runs, round, loadOf: (worker) => runs.filter(({ claim }) => claim?.replica === worker).length };
}

test('from any start and in any order of rounds, lanes come to rest, and no worker has two more than another', () => {
  const fleets = fc.integer({ min: 1, max: 7 }).chain((count) => {
    const workers = range(count).map(String);
    return fc.record({
      owners: fc.array(fc.option(fc.constantFrom(...workers), { nil: undefined }), { maxLength: 60, size: 'max' }),
      orders: fc.array(fc.shuffledSubarray(workers, { minLength: count }), { minLength: 12, maxLength: 12 }),
    });
  });
  fc.assert(
    fc.property(fleets, ({ owners, orders }) => {
      const { runs, round, loadOf } = boardOf(owners);
      const moves = orders.map((order) => order.reduce((sum, me) => sum + round(me, order), 0));
      const loads = orders[0]!.map(loadOf);
      expect(runs.filter(({ claim, wantedBy }) => !claim || wantedBy)).toEqual([]);
      expect(Math.max(...loads) - Math.min(...loads)).toBeLessThanOrEqual(1);
      expect(moves.at(-1)).toBe(0);
    }),
    { seed: 9, numRuns: 300 },
  );
});

test('a worker that joins asks for its whole share at once, and nothing else moves', () => {
  const { runs, round } = boardOf(range(12).map((number) => 'abc'[number % 3]));
  round('d', ['a', 'b', 'c', 'd']);
  expect(runs.flatMap(({ claim, wantedBy }) => (wantedBy ? claim!.replica : [])).toSorted()).toEqual(['a', 'b', 'c']);
});

test('lanes that no other worker takes go to one that has its share, and last of all to one with another module', () => {
  const workers = ['a', 'b'];
  const { round } = boardOf(Array(4).fill(undefined));
  expect(round('b', workers, { isMisfit: true, freeFor: PATIENCE.overShare })).toBe(0);
  expect(round('a', workers)).toBe(2);
  expect(round('a', workers, { freeFor: PATIENCE.overShare })).toBe(2);
  expect(boardOf([undefined]).round('b', workers, { isMisfit: true, freeFor: PATIENCE.lastResort })).toBe(1);
});
