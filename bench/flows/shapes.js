// Does WORK with rows of a SHAPE, at a SCALE, checks what comes out, and prints what it took.
import { deepStrictEqual, ok } from 'node:assert';
import { env, job, openStore, read, readResults, results, runJob } from 'millrace';
import { csv, fixedWidth, json, jsonl, mongo, sql, xml } from 'millrace/channels';
import { rowsOf } from '../shapes/rows.js';

const { columns, count, bytes, rowAt } = rowsOf(env('SHAPE'), Number(env('SCALE')));
const name = `shapes-${process.pid}`;

/** What an insert writes differs from what an upsert does, so a read after both checks both. */
const draftAt = (id) => Object.assign(rowAt(id), { tag: 'draft' });

const made = (make = rowAt) =>
  read({
    identity: 'rows',
    columns,
    openReader: async (_context, last = 0) => ({
      async read(max) {
        const values = [];
        while (values.length < Math.min(max, 1e6 / bytes) && last < count) values.push(make(++last));
        return values.length > 0 ? { values, position: last, bytes: values.length * bytes } : 'end';
      },
      close() {},
    }),
  });

const checks = [];

/** Each id must come once. One row in 97 is compared in full. */
function checker() {
  const seen = new Uint8Array(count + 1);
  checks.push(() => deepStrictEqual(seen.indexOf(0, 1), -1));
  return (row) => {
    ok(seen[row.id]++ === 0, 'each row must come once');
    if (row.id % 97 !== 0) return;
    for (const [field, value] of Object.entries(rowAt(row.id))) {
      // SQLite has no type for JSON, and MariaDB pads decimals.
      const isText = typeof value === 'object' && typeof row[field] === 'string';
      if (columns?.[field] === 'decimal') deepStrictEqual(Number(row[field]), Number(value));
      else deepStrictEqual(isText ? JSON.parse(row[field]) : row[field], value);
    }
  };
}

function checked(rowsIn = (row) => [row], check = checker()) {
  const commit = async (messages) => messages.forEach((message) => rowsIn(message).forEach(check));
  return { identity: `check ${checks.length}`, openWriter: async () => ({ commit, close() {} }) };
}

const placed = () => Object.fromEntries(Object.entries(columns).map(([field, type]) => [field, { type, width: 10 }]));

const PLACES = {
  CSV: (at) => csv(at, { columns }),
  'fixed-width': (at) => fixedWidth(at, { columns: placed() }),
  'JSON Lines': (at) => jsonl(at, { columns }),
  JSON: (at) => json(at, { columns }),
  XML: (at) => xml(at, { element: 'rows/row', columns }),
  table: (at, options) => sql(at).table('payments', options),
  collection: (at, options) => mongo(at).collection('payments', options),
};
const place = (options) => PLACES[env('PLACE')](env('AT'), options);

const WORKS = {
  write: () => made().write(place()),
  insert: () => made(draftAt).write(place({ create: true, key: ['id'] })),
  upsert: () => made().write(place({ mode: 'upsert', key: ['id'] })),
  read: () => read(place()).write(checked()),
  results() {
    const check = checker();
    checks.unshift(async (store) => {
      for await (const { value } of readResults(store, name)) check(value);
    });
    return made().write(results(name, { max: count, maxBytes: Math.ceil(count * bytes * 4) }));
  },
  transform: () =>
    made()
      .transform(async (row) => row)
      .write(checked()),
  queue: () => made().queue('rows').write(checked()),
  multicast: () => made().multicast({ a: checked(), b: checked(), c: checked() }),
  split: () =>
    made()
      .split((row) => [row.id, row.tag])
      .aggregate()
      .write(checked(({ original }) => [original])),
  aggregateBy: () =>
    made()
      .aggregateBy('tag', { size: 100 })
      .write(checked(({ parts }) => parts)),
  batch: () =>
    made()
      .batch({ size: 100 })
      .write(checked((rows) => rows)),
  dedupe: () => made().dedupe(['tag', 'id']).write(checked()),
  delay: () => made().delay(1).write(checked()),
  sort() {
    let last = '';
    const inOrder = (row) => (ok(last <= (last = row.tag), 'the rows must be in order'), [row]);
    return made().sort('tag').write(checked(inOrder));
  },
  join: () =>
    made()
      .join(made(), { on: ['tag', 'id'] })
      .write(checked(({ left, right }) => (left.id === right.id ? [right] : []))),
};

const store = await openStore();
const [startedAt, used] = [performance.now(), process.cpuUsage()];
await runJob(job({ name, build: WORKS[env('WORK')] }), { store });
const { user, system } = process.cpuUsage(used);
const took = { seconds: (performance.now() - startedAt) / 1000, cpu: (user + system) / 1e6, rows: count, bytes };
for (const check of checks) await check(store);
await store.close();
console.log(JSON.stringify(took));
