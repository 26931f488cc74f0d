// The flow module that is tortured. model.ts says what each shape must give.
import { writeSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { branch, env, job, parallel, poll, read, results, sequence, sharedQueue, step } from 'millrace';
import { csv, jsonl, mongo, sql } from 'millrace/channels';

const { shape, sink, chunk, atomic, folder, url } = JSON.parse(env('TORTURE_CASE'));

function output(name) {
  if (sink === 'results') return results(name);
  if (sink === 'queue') return sharedQueue(name, { capacity: 100_000 });
  if (sink === 'file') return jsonl(`${folder}/${name}/all.jsonl`);
  if (sink === 'rolled') return jsonl(`${folder}/${name}/{n}.jsonl`, { roll: { count: 70 } });
  return sink === 'mongodb' ? mongo(url).collection(name, { atomic }) : sql(url).table(name, { atomic });
}

/** A slow call that fails for some messages. It tells the torturer of each attempt, on a pipe. */
const work = (name) => [
  async ({ id, value, part = 0 }) => {
    writeSync(3, `${name}.${part} ${id}\n`);
    await setTimeout(2);
    if ((id + part) % 101 === 0) throw new RangeError('it is bad');
    return { id, value: value * 3 + part };
  },
  { concurrency: 4 },
];

const skip = { limit: 10_000 };
const input = (options) =>
  read(csv(`${folder}/input.csv`, { columns: { id: 'integer', value: 'integer' } }), { chunk, skip, ...options });
const load = (name, options) =>
  input(options)
    .transform(...work(name))
    .write(output(name));
const sum = (values) => values.reduce((total, value) => total + value, 0);

const SHAPES = {
  load: () => load('a'),

  partitions: () => load('a', { partitions: { count: 3, threads: 2 } }),

  split: () =>
    input()
      .split((row) => Array.from({ length: row.id % 3 }, (_, part) => ({ ...row, part })))
      .queue('parts', { capacity: 200 })
      .transform(...work('a'))
      .aggregate()
      .transform(({ original, parts }) => ({ id: original.id, value: sum(parts.map(({ value }) => value)) }))
      .write(output('a')),

  groups: () =>
    input()
      .dedupe(({ id }) => id % 1900)
      .transform(...work('a'))
      .aggregateBy(({ id }) => id % 37, { size: 5 })
      .transform(({ parts }) => ({ id: parts[0].id, value: sum(parts.map(({ value }) => value)) }))
      .delay(20)
      .write(output('a')),

  polling: () =>
    poll(sql(`sqlite:${folder}/input.db`).table('input', { incremental: { by: 'id' } }), { pageSize: chunk, skip })
      .delay(({ id }) => id % 50)
      .queue('rows', { capacity: 200, shards: { count: 2, by: 'id' } })
      .transform(...work('a'))
      .multicast({ all: output('a'), even: (rows) => rows.filter(({ id }) => id % 2 === 0).write(output('b')) }),

  plan() {
    const third = (name, rest) =>
      step(
        name,
        input()
          .filter(({ id }) => id % 3 === rest)
          .transform(...work(name))
          .write(output(name)),
      );
    const first = third('a', 0);
    const isAccountedFor = ({ read: count, written, filtered, deadLetters }) =>
      count === written + filtered + deadLetters;
    return sequence(
      parallel(first, third('b', 1)),
      branch('counts', ({ outcome }) => isAccountedFor(outcome(first)), { true: third('c', 2), false: sequence() }),
    );
  },
};

export default job({ name: 'torture', identity: 'params', outageLimit: '10m', build: SHAPES[shape] });
