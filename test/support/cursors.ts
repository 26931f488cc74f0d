import { job, poll, rewindJob, runJob, startDryRun } from 'millrace';
import { listSink, testStore } from './flows.ts';

/** The ids that a polling job reads after it has caught up, and has then been rewound to each value in turn. */
export async function idsAfterRewinds(source, values: string[]) {
  const [store, sink] = [await testStore(), listSink<{ id: number }>()];
  const subject = job({ name: 'test', build: () => poll(source).write(sink as never) });
  await runJob(subject, { store, drain: true });
  const read: (number[] | string)[] = [];
  for (const to of values) {
    sink.rows.length = 0;
    const outcome = await rewindJob(store, subject, { to }).catch((error) => error.message as string);
    await runJob(subject, { store, drain: true });
    read.push(typeof outcome === 'string' ? outcome : sink.rows.map(({ id }) => id));
  }
  return read;
}

/** What a dry run of a poll reports: the ids that it would write, and what it withholds. */
export async function dryPoll(source) {
  const events: unknown[] = [];
  const subject = job({ name: 'test', build: () => poll(source, { pageSize: 1 }).write(listSink()) });
  const onEvent = (event) => events.push(event.action ?? event.value.id);
  const { error } = await startDryRun(subject, { onEvent }).finished;
  return error?.message ?? events;
}
