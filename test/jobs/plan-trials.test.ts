import { readdirSync } from 'node:fs';
import {
  branch,
  checkJob,
  env,
  job,
  parallel,
  pause,
  read,
  results,
  sequence,
  startDryRun,
  step,
  task,
  toMermaid,
} from 'millrace';
import { csv, sql } from 'millrace/channels';
import { testCrashes, testJob } from 'millrace/testing';
import { expect, test } from 'vitest';
import { folder } from '../support/folder.ts';

function dayEnd(path = (name) => `/${name}`, calls: string[] = []) {
  const archive = job({ name: 'archive', build: () => task('zip', ['touch', path('zipped')]) });
  return job({
    name: 'day-end',
    build() {
      const db = sql(`sqlite:${path('out.db')}`);
      const least = task('least', () => 2, { readOnly: true });
      const load = step('load', read(csv(path('in.csv'), { columns: { n: 'integer' } })).write(db.table('staged')), {
        before: () => calls.push('hook'),
      });
      const pick = step('pick', ({ outcome }) => {
        const limit = outcome(least).value;
        return read(db.table<{ n: number }>('staged'))
          .filter(({ n }) => n >= limit)
          .write(results('big'));
      });
      return sequence(
        parallel(least, load),
        task('mark', db.statement('UPDATE days SET n = :n'), {
          values: ({ outcome }) => ({ n: outcome(load).written }),
          onFailure: 'continue',
        }),
        pause('approve'),
        pick,
        branch('any', ({ outcome }) => outcome(pick).written > 0, {
          true: task('alert', () => void calls.push('alert')),
          false: sequence(),
        }),
        step('archive', archive),
      );
    },
  });
}

test('check draws the steps, and the flows and jobs inside them', async () => {
  expect(toMermaid(await checkJob(dayEnd()))).toMatchInlineSnapshot(`
    "flowchart TD
      n1["least (function)"]
      subgraph n2["load"]
        direction LR
        n2n1[("read /in.csv")]
        n2n2[("write table staged of /out.db")]
        n2n1 --> n2n2
      end
      n3["mark (statement)"]
      n4["approve (pause)"]
      n5["pick (flow)"]
      n6{"any"}
      n7["alert (function)"]
      subgraph n8["archive"]
        direction LR
        n8n1["zip (command)"]
      end
      n1 --> n3
      n2 --> n3
      n3 --> n4
      n3 -->|"failed"| n4
      n4 --> n5
      n5 --> n6
      n6 -->|"true"| n7
      n7 --> n8
      n6 -->|"false"| n8"
  `);
});

test('a dry run changes nothing, and says what it has left out and why', async () => {
  const { path, write } = folder();
  write('in.csv', 'n\n1\n2\n');
  const [before, calls, events] = [readdirSync(path()), [], [] as unknown[]];
  const onEvent = (event) =>
    events.push(event.type === 'write' ? [event.sink.id, event.value] : event.action.replaceAll(path(), ''));
  expect((await startDryRun(dayEnd(path, calls), { onEvent }).finished).status).toBe('completed');
  expect([readdirSync(path()), calls]).toEqual([before, []]);
  expect(events).toEqual([
    "the before hook of 'load'",
    ['load/write', { n: 1 }],
    ['load/write', { n: 2 }],
    ['mark/write', { n: 2 }],
    "the step 'pick', which reads what an earlier step would write to table staged of /out.db",
    "the branch 'any', which needs the outcome of 'pick'",
    "the task 'archive/zip': touch /zipped",
  ]);
});

test('a test feeds each step what earlier ones wrote, calls functions, and runs no statement or command', async () => {
  const { path } = folder();
  const [before, calls] = [readdirSync(path()), []];
  const { outputOf, summary } = await testJob(dayEnd(path, calls), { input: [{ n: 1 }, { n: 2 }, { n: 3 }] });
  expect([outputOf('mark'), outputOf('big'), calls]).toEqual([[{ n: 3 }], [{ n: 2 }, { n: 3 }], ['hook', 'alert']]);
  expect([summary.status, readdirSync(path())]).toEqual(['completed', before]);
});

test('a test may replace tasks, name the input of any step, and run a command', async () => {
  const { path } = folder();
  const options = { input: { load: [], pick: [{ n: 5 }] }, tasks: { least: () => 9 }, realCommands: ['archive/zip'] };
  const { summary } = await testJob(dayEnd(path), options);
  expect(summary.steps).toContainEqual(expect.objectContaining({ name: 'pick', read: 1, filtered: 1 }));
  expect(summary.steps).toContainEqual(expect.objectContaining({ name: 'any', choice: 'false' }));
  expect(readdirSync(path())).toContain('zipped');
  await expect(testJob(dayEnd(), { tasks: { lest: () => 9 } })).rejects.toThrow("no step 'lest'. It has least, load");
});

test('a plan is crashed at every commit, which finds a value that is handed on outside the store', async () => {
  const input = [{ n: 1 }, { n: 2 }, { n: 3 }];
  const { steps, outputOf } = await testCrashes(dayEnd(), { input });
  expect([steps > 20, outputOf('big')]).toEqual([true, input.slice(1)]);

  const forgetful = job({
    name: 'forgetful',
    build() {
      let factor = 0;
      return sequence(
        task('set', () => void (factor = 2)),
        step(
          'scale',
          read(csv(env('INPUT')))
            .transform(() => factor)
            .write(results('out')),
        ),
      );
    },
  });
  await expect(testCrashes(forgetful, { input })).rejects.toThrow("the output to the results 'out' differs");
});
