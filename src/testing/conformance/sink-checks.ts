import type { Sink } from '../../core/channel.ts';
import { messageOf } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import type { FlowPlan } from '../../core/plan.ts';
import { show } from '../../core/show.ts';
import { poll, read } from '../../flow/sources.ts';
import { openThrowawayStore } from '../../jobs/trial/throwaway-store.ts';
import { atEveryStep, runThroughCrashes } from '../crashes.ts';
import { textOf } from '../difference.ts';
import { memorySource } from '../memory-source.ts';
import {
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
import { FAMILY, Writing } from './writing.ts';

export interface SinkPlace<T> {
  // The receipt is the sink's own affair, and a sink is invariant in it.
  // oxlint-disable-next-line typescript/no-explicit-any
  sink: Sink<T, any>;
  /** All that someone who looks at the place would find there now. */
  read(): T[] | Promise<T[]>;
  close?(): unknown;
}

export interface SinkSubject<T> {
  /** Makes a new, empty place. */
  create(): SinkPlace<T> | Promise<SinkPlace<T>>;
  /** Makes record 1, 2, 3… Default: `{ id, name }`. */
  record?: (id: number) => T;
  /** A record that the sink must refuse, if there is such a thing. */
  bad?: unknown;
  /** What the sink promises. Default `once`. */
  delivery?: 'once' | 'at least once';
  /** Checks it as a polling job uses it, which never completes. */
  polling?: boolean;
  /** Whether `read` gives records in the order in which they were written. Default true. */
  ordered?: boolean;
}

const subjectOption = option.object({
  create: option.function,
  record: option.optional(option.function),
  bad: option.anything,
  delivery: option.withDefault(option.oneOf('once', 'at least once'), 'once'),
  polling: option.withDefault(option.boolean, false),
  ordered: option.withDefault(option.boolean, true),
});

/** The tests that a sink must pass for each message to take effect in it once, or at least once. */
export function sinkChecks<T = SampleRecord>(subject: SinkSubject<T>): Check[] {
  const { bad, delivery, polling, ordered } = subjectOption(subject, 'sinkChecks()');
  const record = subject.record ?? (sampleRecord as (id: number) => T);
  const records = (count: number, from?: number): T[] => numbered(record, count, from);
  const check = (name: string, work: (bench: Bench) => Promise<void>): Check => Bench.check(name, polling, work);

  async function create(bench: Bench): Promise<SinkPlace<T>> {
    const place = await subject.create();
    bench.atEnd(() => place.close?.());
    return place;
  }

  async function mustHold(when: string, place: SinkPlace<T>, expected: T[]): Promise<void> {
    const found = await place.read();
    const distinct = [...new Map(found.map((each) => [textOf(each), each])).values()];
    mustEqual(when, delivery === 'once' ? found : distinct, expected, ordered);
  }

  function flowOf(input: T[], chunk: number, { sink }: SinkPlace<T>, limit: number = 0): () => FlowPlan {
    const [source, skip] = [memorySource(input), { limit }];
    return () => (polling ? poll(source, { pageSize: chunk, skip }) : read(source, { chunk, skip })).write(sink);
  }

  const always = [
    check('writes each record', async (bench) => {
      const place = await create(bench);
      mustEnd(await bench.run(flowOf(records(250), 100, place)), 'writing 250 records');
      await mustHold('after writing 250 records', place, records(250));
    }),

    check('bears a job that has nothing to write', async (bench) => {
      const place = await create(bench);
      mustEnd(await bench.run(flowOf([], 2, place)), 'with no input');
      await mustHold('with no input', place, []);
    }),

    check(`has each record ${delivery} after a crash at any step`, async (bench) => {
      await atEveryStep(async (step) => {
        const [place, store] = [await create(bench), await openThrowawayStore()];
        bench.atEnd(() => store.close());
        const { crashes, summary } = await runThroughCrashes(store, [step], (on) =>
          bench.run(flowOf(records(5), 2, place), on),
        );
        mustEnd(summary, `after a crash at step ${step}`);
        await mustHold(`after a crash at step ${step}`, place, records(5));
        return crashes;
      });
    }),

    check('has an identity with no secret in it', async (bench) => mustHideSecrets((await create(bench)).sink)),
  ];

  const whenRefusing = check('refuses a bad record, and writes the others', async (bench) => {
    const place = await create(bench);
    const summary = await bench.run(flowOf([...records(2), bad as T, ...records(3, 3)], 4, place, 1));
    mustEnd(summary, 'with one bad record, which commit() should name in a RowsRefusedError');
    must(summary.deadLetters === 1, 'the bad record did not become a dead letter');
    await mustHold('after a bad record', place, records(5));
  });

  const whenOnce = [
    check('shows nothing from a writer that has been taken over', async (bench) => {
      const place = await create(bench);
      const writing = new Writing(bench, place.sink);
      const { token: oldest } = bench.context();
      const stalled = await writing.open();
      await writing.commit(stalled, records(2));
      const successor = await writing.open();
      await writing.commitLate(stalled, records(2, 101), 2);
      const late = await writing.open(oldest).catch(() => undefined);
      await writing.commitLate(late, records(2, 201), 2);
      await writing.commit(successor, records(2, 3)).catch((error: unknown) => {
        must(
          false,
          `an older writer kept the newest from committing (${messageOf(error)}). Compare the marker's token in each commit, and never lower it`,
        );
      });
      await writing.finish(successor);
      await mustHold('after writers with older tokens tried to commit', place, records(4));
    }),

    check('tells each new writer of its lane how many commits it has had', async (bench) => {
      const place = await create(bench);
      const writing = new Writing(bench, place.sink);
      for (let sequence = 0; sequence < 3; sequence++) {
        const writer = await writing.open();
        const found = [writer.marker, await place.sink.readMarker?.(writing.lane)];
        must(
          found.every((each) => (each ?? sequence) === sequence),
          `after ${sequence} commits, marker and readMarker() give ${show(found)}`,
        );
        await writing.commit(writer, records(1, sequence + 1));
        await writing.close(writer, false);
        if (writer.marker === undefined) return;
      }
      const { marker } = await new Writing(bench, place.sink, 'another/0/').open();
      must(marker === 0, `another job's lane must have a marker of its own, but it finds ${marker}`);
    }),

    check('may be told twice that the job has ended', async (bench) => {
      const place = await create(bench);
      const writing = new Writing(bench, place.sink);
      const writer = await writing.open();
      await writing.commit(writer, records(3));
      await writing.finish(writer);
      await writing.finish(await writing.open());
      await mustHold('after a second writer ended the job again', place, records(3));
    }),

    check('starts anew once it has forgotten a job, and keeps its old writer out', async (bench) => {
      const { sink } = await create(bench);
      if (!sink.forget) return;
      const before = new Writing(bench, sink);
      const stalled = await before.open();
      await before.commit(stalled, records(2));
      for (let time = 0; time < 2; time++) await sink.forget({ ...bench.context(), family: FAMILY });
      if (stalled.marker === undefined) return;
      await before.commitLate(stalled, records(2, 3), 2);
      const { marker } = await new Writing(bench, sink).open();
      must(marker === 0, `after forget(), the marker must be 0, but it is ${marker}`);
    }),
  ];

  return [...always, ...(bad === undefined ? [] : [whenRefusing]), ...(delivery === 'once' ? whenOnce : [])];
}
