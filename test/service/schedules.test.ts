import { backfill, from, job, poll, read, results } from 'millrace';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { gate, listSource, range, storedResults, testStore } from '../support/flows.ts';
import { fleet, stampJob } from '../support/service.ts';

const timeZone = 'Europe/Berlin';

test.each([
  ['2027-03-27', ['2027-03-27T01:30', '2027-03-28T01:00', '2027-03-29T00:30']],
  ['2027-10-30', ['2027-10-30T00:30', '2027-10-31T00:30', '2027-11-01T01:30']],
])('daily at 02:30 in Berlin runs once each day from %s', async (day, times) => {
  const { replica, clock, stored } = await fleet(`${day}T00:00Z`);
  const service = await replica(stampJob('daily', { schedule: { cron: '30 2 * * *', timeZone } }));
  for (const _ of range(2 * 52)) {
    clock.pass(30 * 60_000);
    await service.resume('daily');
  }
  await expect.poll(() => stored('daily')).toEqual(times.map((time) => `${time}:00.000Z`));
});

test('half-hourly has no gap across the autumn change', async () => {
  const { replica, clock, stored } = await fleet('2027-10-30T23:45Z');
  await replica(stampJob('often', { schedule: { cron: '*/30 * * * *', timeZone, missed: 'skip' } }));
  const times = ['00:00', '00:30', '01:00', '01:30', '02:00'].map((time) => `2027-10-31T${time}:00.000Z`);
  for (const [index, time] of times.entries()) {
    clock.set(time);
    await expect.poll(() => stored('often')).toEqual(times.slice(0, index + 1));
  }
});

test('a run that falls due during a deploy runs on start-up, once, with its own parameters', async () => {
  const { replica, clock, stored } = await fleet('2027-01-04T12:00Z');
  const nightly = job({
    name: 'nightly',
    params: z.object({ day: z.string() }),
    schedule: { cron: '30 0 * * *', timeZone, params: ({ date }) => ({ day: date }) },
    build: ({ params, scheduledAt }) => read(from([[params.day, scheduledAt]])).write(results('nightly')),
  });
  await (await replica(nightly)).stop();
  clock.set('2027-01-04T23:40Z');
  for (const service of await Promise.all([replica(nightly), replica(nightly)])) {
    await service.reaches({ state: 'idle', runCount: 0 });
    await service.stop();
  }
  const last = await replica(nightly);
  expect(last.status()).toMatchObject({ state: 'idle', kind: 'scheduled', schedule: '30 0 * * * in Europe/Berlin' });
  expect(last.status().nextRuns[0]).toEqual(new Date('2027-01-05T23:30Z'));
  expect(await stored('nightly')).toEqual([['2027-01-05', new Date('2027-01-04T23:30Z')]]);
});

test.each([
  ['wait', ['01']],
  ['allow', ['01', '02']],
])("with overlap: '%s', a slow run lets %o start", async (overlap, hours) => {
  const { replica, clock, stored } = await fleet();
  const slow = gate();
  const begun: string[] = [];
  const work = (stamp) => (begun.push(stamp.slice(11, 13)), slow.opened);
  const service = await replica(stampJob('slow', { schedule: { cron: '0 * * * *', overlap }, work }));
  clock.set('2027-01-04T02:00Z');
  await service.reaches({ runCount: 2 });
  await expect.poll(() => begun).toEqual(hours);
  expect(service.running()).toHaveLength(hours.length);
  slow.open();
  await expect.poll(() => stored('slow')).toHaveLength(2);
});

test('a failed run is started again after a wait, and later ones keep their turn', async () => {
  const { replica, clock, stored } = await fleet();
  let isDown = true;
  const work = async () => {
    if (isDown) throw new Error('no statement yet');
  };
  const service = await replica(stampJob('retried', { schedule: '0 * * * *', work }));
  clock.set('2027-01-04T02:00Z');
  await service.reaches({ state: 'backoff', runs: [{ failures: 1 }, { waitingFor: 'an earlier run is unfinished' }] });
  expect(service.status().reason).toContain('no statement yet');
  isDown = false;
  clock.pass(60_000);
  await expect.poll(() => stored('retried')).toEqual(['2027-01-04T01:00:00.000Z', '2027-01-04T02:00:00.000Z']);
});

test('a window stops a run when it closes, and resumes it when it next opens', async () => {
  const { replica, clock, stored } = await fleet('2027-01-04T21:00Z');
  const midway = gate();
  const goOn = gate();
  const done: number[] = [];
  const service = await replica(
    job({
      name: 'night',
      schedule: { cron: '30 21 4 1 *', window: { opens: '22:00', closes: '06:00' } },
      build: () =>
        read(listSource(range(100_000)), { chunk: 10_000 })
          .transform(
            (number) => (done.push(number), number === 5 ? (midway.open(), goOn.opened.then(() => 5)) : number),
          )
          .filter((number) => number % 10_000 === 0)
          .write(results('night')),
    }),
  );
  clock.set('2027-01-04T21:30Z');
  await service.reaches({ state: 'waiting', reason: 'its window is closed until 2027-01-04T22:00:00Z' });
  clock.set('2027-01-04T22:00Z');
  await midway.opened;
  clock.set('2027-01-05T06:00Z');
  await service.reaches({ reason: 'it is stopping' });
  goOn.open();
  await service.reaches({ state: 'waiting', reason: 'its window is closed until 2027-01-05T22:00:00Z' });
  expect(done.length).toBeLessThan(100_000);
  clock.set('2027-01-05T22:00Z');
  await service.reaches({ state: 'idle' });
  expect(await stored('night')).toEqual(range(10).map((number) => number * 10_000));
  expect(done).toHaveLength(100_000);
});

test('a polling job with times is drained at each, from one cursor', async () => {
  const { replica, clock, stored } = await fleet();
  const items = [1, 2];
  const service = await replica(
    job({ name: 'sync', schedule: { every: '1h' }, build: () => poll(listSource(items)).write(results('sync')) }),
  );
  for (const hour of [1, 2]) {
    clock.set(`2027-01-04T0${hour}:00Z`);
    await expect.poll(() => stored('sync')).toEqual(items);
    await service.reaches({ state: 'idle' });
    items.push(hour + 2);
  }
});

test('a calendar that throws breaks only its own job', async () => {
  const { replica, clock, stored } = await fleet('2030-12-30T12:00Z');
  const holidays = (date) => {
    if (date >= '2031') throw new Error('no holidays are known for 2031');
    return false;
  };
  const service = await replica([
    stampJob('bank', { schedule: { every: '1d', calendar: { holidays } } }),
    stampJob('other', { schedule: { every: '1d' } }),
  ]);
  clock.set('2031-01-01T00:00Z');
  await expect.poll(() => stored('other')).toEqual(['2031-01-01T00:00:00.000Z']);
  expect(service.status('bank')).toMatchObject({ state: 'broken', reason: expect.stringContaining('no holidays') });
});

const businessDays = { cron: '0 18 * * *', timeZone, calendar: { holidays: ['2026-05-01'] } };
const evenings = (...days) => days.map((day) => `2026-${day}T16:00:00.000Z`);

test('a backfill runs each time in its range, stops at a failure, and goes on from there', async () => {
  const store = await testStore();
  let bad = evenings('04-30')[0];
  const work = async (stamp) => {
    if (stamp === bad) throw new Error('bad day');
  };
  const daily = stampJob('daily', { schedule: businessDays, work });
  const options = { from: '2026-04-29', to: '2026-05-04', store };
  expect(await backfill(daily, options)).toMatchObject({
    status: 'failed',
    times: 3,
    completed: 1,
    unfinished: [{ scheduledAt: new Date(bad!) }],
  });
  bad = undefined;
  expect(await backfill(daily, options)).toMatchObject({ status: 'completed', completed: 3, completedBefore: 1 });
  expect(await storedResults(store, 'daily')).toEqual(evenings('04-29', '04-30', '05-04'));
});

test("the service's backfill passes over what has run, and leaves out what hasn't come", async () => {
  const { replica, clock, stored } = await fleet('2026-04-30T12:00Z');
  const service = await replica(stampJob('daily', { schedule: businessDays }));
  clock.set('2026-04-30T17:00Z');
  await expect.poll(() => stored('daily')).toHaveLength(1);
  expect(await service.backfill('daily', { from: '2026-04-28', to: '2026-05-31' })).toHaveLength(3);
  await service.reaches({ state: 'idle' });
  expect(await stored('daily')).toEqual(evenings('04-30', '04-28', '04-29'));
});

test.each([
  [{ from: '2026-05-04', to: '2026-05-03' }, 'the backfill ends before it starts'],
  [{ from: '2026-05-01', to: '2026-05-03' }, 'no time of daily'],
  [{ from: '2026-02-30', to: '2026-05-03' }, "the backfill's from must be a day or a time"],
  [{ from: '2026-05-04', to: '2026-05-04', params: { typo: 1 } }, "there is no parameter 'typo'"],
])('a backfill of %o is refused', async (options, message) => {
  await expect(
    backfill(stampJob('daily', { schedule: businessDays }), { ...options, store: 'memory:' }),
  ).rejects.toThrow(message);
});
