import fc from 'fast-check';
import { expect, test } from 'vitest';
import { scheduleOption } from '../../src/jobs/schedule/schedule.ts';
import type { Agenda } from '../../src/service/agenda.ts';
import { addDueRuns, adoptSchedule } from '../../src/service/due.ts';
import { range } from '../support/flows.ts';

const HOUR = 3_600_000;
const ZERO = Date.UTC(2027, 0, 4);
const hourly = (options = {}) => scheduleOption({ cron: '0 * * * *', ...options }, 'schedule');

/** An agenda that was first served just after hour 0. Times are in hours. */
function served(schedule) {
  const agenda: Agenda = { runs: [] };
  adoptSchedule(agenda, schedule, ZERO + 1);
  return {
    agenda,
    at: (hour, current = schedule) => addDueRuns(agenda, current, ZERO + hour * HOUR),
    owed: () => agenda.runs.map(({ scheduledAt }) => (scheduledAt! - ZERO) / HOUR),
    finish: () => agenda.runs.splice(0).map(({ scheduledAt }) => (scheduledAt! - ZERO) / HOUR),
  };
}

test.each([
  ['all', [1, 2, 3], []],
  ['latest', [3], [{ why: 'missed', count: 2, last: ZERO + 2 * HOUR }]],
  ['skip', [], [{ why: 'missed', count: 3, last: ZERO + 3 * HOUR }]],
])("missed: '%s'", (missed, runs, passed) => {
  const { at, finish } = served(hourly({ missed }));
  expect(at(3.5)).toEqual(passed);
  expect(finish()).toEqual(runs);
  expect(at(4.01)).toEqual([]);
  expect(finish()).toEqual([4]);
});

test('by default only an interval with the same parameters each time passes over a run', () => {
  const missed = (options) => scheduleOption(options, 'schedule').missed;
  expect([missed('0 2 * * *'), missed({ every: '1h', params: () => ({}) }), missed({ every: '1h' })]).toEqual([
    'all',
    'all',
    'latest',
  ]);
});

test.each([
  [{ overlap: 'wait' }, [1, 2, 3]],
  [{ overlap: 'wait', missed: 'latest' }, [1, 3]],
  [{ overlap: 'skip' }, [1]],
])('behind a slow run, %o', (options, runs) => {
  const { agenda, at, owed } = served(hourly(options));
  at(1);
  agenda.runs[0]!.hasBegun = true;
  at(2);
  at(3);
  expect(owed()).toEqual(runs);
});

test('each time becomes one run, in order, however the clock is read and however long the backlog is', () => {
  const steps = fc.array(fc.tuple(fc.integer({ min: -4, max: 9000 }), fc.boolean()), { maxLength: 12 });
  const property = fc.property(steps, (moves) => {
    const { agenda, at, finish } = served(hourly());
    const done: number[] = [];
    let latest = 0;
    for (const [minutes, finishes] of moves) {
      at((latest + minutes) / 60);
      latest += Math.max(0, minutes);
      expect(agenda.runs.length).toBeLessThanOrEqual(100);
      if (finishes) done.push(...finish());
    }
    do done.push(...finish());
    while ((at(latest / 60), agenda.runs.length > 0));
    expect(done).toEqual(range(Math.floor(latest / 60)));
  });
  fc.assert(property, { seed: 8, numRuns: 40 });
});

test('a schedule goes on after a clock that was a year ahead has been set right', () => {
  const { at, finish } = served(hourly({ missed: 'skip' }));
  at(8760.5);
  at(1.5);
  at(2);
  expect(finish()).toEqual([2]);
});

test("a new schedule owes nothing for the time in which the old one didn't", () => {
  const { agenda, at, owed } = served(scheduleOption('0 10 * * *', 'schedule'));
  adoptSchedule(agenda, hourly(), ZERO + 11.5 * HOUR);
  at(11.5, hourly());
  expect(owed()).toEqual([10, 11]);
});
