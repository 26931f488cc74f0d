import { isDeepStrictEqual } from 'node:util';
import type { Source } from '../../core/channel.ts';
import { option } from '../../core/options.ts';
import type { FlowPlan } from '../../core/plan.ts';
import { poll, read } from '../../flow/sources.ts';
import { memorySink } from '../../jobs/trial/memory-sink.ts';
import { crashingStore } from '../crashing-store.ts';
import {
  asStored,
  Bench,
  type Check,
  must,
  mustEnd,
  mustEqual,
  mustHideSecrets,
  numbered,
  type SampleRecord,
  sampleRecord,
} from './check.ts';
import { Reading } from './reading.ts';

export interface SourcePlace<T> {
  source: Source<T>;
  /** Puts more records in the place. A polling source needs it. */
  add?(records: T[]): unknown;
  close?(): unknown;
}

export interface SourceSubject<T> {
  /** Makes a new place that holds just these records. */
  create(records: T[]): SourcePlace<T> | Promise<SourcePlace<T>>;
  /** Makes record 1, 2, 3… Default: `{ id, name }`. */
  record?: (id: number) => T;
  /** Checks it as `poll` uses it, and not as `read` does. */
  polling?: boolean;
  /** Whether records come in the order in which they were put. Default true. */
  ordered?: boolean;
}

const subjectOption = option.object({
  create: option.function,
  record: option.optional(option.function),
  polling: option.withDefault(option.boolean, false),
  ordered: option.withDefault(option.boolean, true),
});

/** More than any source takes to get through the records of the check for crashes. */
const MOST_CRASHES = 200;

/** The tests that a source must pass for a job to read each of its records once. */
export function sourceChecks<T = SampleRecord>(subject: SourceSubject<T>): Check[] {
  const { polling, ordered } = subjectOption(subject, 'sourceChecks()');
  const record = subject.record ?? (sampleRecord as (id: number) => T);

  async function create(bench: Bench, count: number): Promise<SourcePlace<T>> {
    const place = await subject.create(numbered(record, count));
    bench.atEnd(() => place.close?.());
    return place;
  }
  const open = async (bench: Bench, count: number): Promise<Reading<T>> =>
    new Reading(bench, (await create(bench, count)).source).open();
  const mustHave = (what: string, values: T[], count: number): void =>
    mustEqual(what, values, numbered(record, count), ordered);
  const check = (name: string, work: (bench: Bench) => Promise<void>): Check => Bench.check(name, polling, work);

  const checks = [
    check('gives each record once, and no more than it is asked for', async (bench) => {
      for (const [count, max] of [
        [3, 1],
        [10, 4],
        [250, 1000],
      ] as const)
        mustHave(
          `reading ${count} records, ${max} at a time`,
          await (await open(bench, count)).readAll(count, max),
          count,
        );
    }),

    check('gives nothing from an empty place', async (bench) => {
      mustHave('reading an empty place', await (await open(bench, 0)).readAll(0, 10), 0);
    }),

    check('resumes after each committed page', async (bench) => {
      const reading = await open(bench, 7);
      await reading.readAll(7, 2, async (page) => {
        await reading.commit(page);
        // A new reader may well begin with an empty page.
        if (page.values.length > 0) await reading.open();
      });
      mustHave('with a new reader for each page', reading.values, 7);
    }),

    check('gives again what was read but not committed, under the same keys', async (bench) => {
      const reading = await open(bench, 7);
      const seen: [value: T, key: unknown][] = [];
      await reading.readAll(7, 2, async (page) => {
        if (page.values.length === 0) return reading.commit(page);
        // The engine reads ahead, and stores a position only when its chunk commits.
        const position = asStored(page.position);
        const ahead = await reading.read(2);
        must(
          isDeepStrictEqual(asStored(page.position), position),
          "a page's position changed when the next page was read. Give each page its own",
        );
        for (const { values, keys } of ahead ? [page, ahead] : [page])
          for (const [index, key] of keys?.entries() ?? []) seen.push([values[index]!, key]);
        await reading.commit(page);
        await reading.open();
      });
      mustHave('with a page in flight at each restart', reading.values, 7);
      for (const [value, key] of seen)
        must(
          seen.every((other) => isDeepStrictEqual(other[0], value) === (other[1] === key)),
          'each record must have a key of its own, and the same one at each reading, because idempotency keys are made of them',
        );
    }),

    check('loses and repeats nothing in a job that keeps crashing', async (bench) => {
      const { source } = await create(bench, 9);
      const written: T[] = [];
      const sink = memorySink<T>('the output', { accept: (rows) => void written.push(...rows) });
      const build = (): FlowPlan => (polling ? poll(source, { pageSize: 2 }) : read(source, { chunk: 2 })).write(sink);
      for (let step = 0; ; step++) {
        must(step < MOST_CRASHES && written.length < MOST_CRASHES, 'the job never gets to the end of the source');
        const crashing = crashingStore(bench.store, step);
        const summary = await bench.run(build, crashing);
        if (crashing.hasCrashed) continue;
        mustEnd(summary, `after ${step} crashes`);
        return mustHave(`after ${step} crashes`, written, 9);
      }
    }),

    check('takes nothing away in a dry run', async (bench) => {
      const { source } = await create(bench, 5);
      const trial = await new Reading(bench, source).open({ withhold() {} });
      // A dry run refuses such a reader before it reads.
      if (!trial.acknowledges) mustHave('in a dry run', await trial.readAll(5, 2), 5);
      await trial.close();
      mustHave('after a dry run', await (await new Reading(bench, source).open()).readAll(5, 2), 5);
    }),

    check('has an identity with no secret in it', async (bench) => mustHideSecrets((await create(bench, 0)).source)),
  ];

  const whenFinite = check("has the last page's fingerprint, if it has any", async (bench) => {
    const { source } = await create(bench, 5);
    if (!source.fingerprint) return;
    const fingerprint = await source.fingerprint(bench.context());
    const reading = await new Reading(bench, source).open();
    await reading.readAll(5, 2);
    must(
      reading.pages.at(-1)?.fingerprint === fingerprint,
      "fingerprint() must give the last page's fingerprint, or a rerun of a completed job is refused",
    );
    const other = await (await create(bench, 6)).source.fingerprint!(bench.context());
    must(
      other !== fingerprint,
      'fingerprint() gives the same for other records, so a changed input would be taken for done',
    );
  });

  const whenPolling = check('finds records that are added while it is polled, or while it is closed', async (bench) => {
    const place = await create(bench, 3);
    must(place.add !== undefined, 'with polling: true, create() must also return add(records)');
    const reading = await new Reading(bench, place.source).open();
    await reading.readAll(3, 2);
    await place.add(numbered(record, 3, 4));
    mustHave('after records were added to an idle source', await reading.readAll(6, 2), 6);
    await reading.close();
    await place.add(numbered(record, 3, 7));
    mustHave('after records were added between two runs', await (await reading.open()).readAll(9, 2), 9);
  });

  return [...checks, polling ? whenPolling : whenFinite];
}
