// Flows that hold much at once, by the name in CASE. Each writes every order's id once, unless it says otherwise.
import { env, from, job, read } from 'millrace';
import { jsonl } from 'millrace/channels';

const count = Number(env('COUNT'));
const orders = () => read(jsonl(env('INPUT')));

/** No key is near the one before it, as with random ids. */
const scattered = ({ id }) => (id * 7919) % count;

/** Due times lie in 2100, and the clock of bench/flows/held-run.js gets there once all messages are stored. */
const DUE = Date.UTC(2100, 0);

const FLOWS = {
  delayed: () =>
    orders()
      .delay((order) => new Date(DUE + scattered(order)))
      .transform((order) => order.id),
  // The first part of each order reaches the aggregate at once, and the second only when all groups are open.
  'open-groups': () =>
    orders()
      .split((order) => [0, order.id])
      .delay((part) => (part === 0 ? 0 : new Date(DUE)))
      .aggregate()
      .transform(({ parts }) => parts[1]),
  'keyed-groups': () =>
    orders()
      .aggregateBy(scattered, { size: 2, idle: '1h' })
      .transform(({ parts }) => parts[0].id),
  'seen-keys': () =>
    orders()
      .dedupe(scattered, { within: '1h' })
      .transform((order) => order.id),
  // All but the first wait for the first, which comes last.
  resequenced: () =>
    orders()
      .resequence(() => null, { sequence: ({ id }) => (id === count ? 1 : id + 1) })
      .transform((order) => order.id),
  // These two write only the sum of the ids.
  'reduced-split': () =>
    read(from([env('INPUT')]))
      .split((path) => jsonl(path))
      .aggregate({ reduce: (sum, order) => sum + order.id, initial: 0 })
      .transform(({ value }) => value),
  'reduced-key': () =>
    orders()
      .aggregateBy(() => null, { reduce: (sum, order) => sum + order.id, initial: 0 })
      .transform(({ value }) => value),
};

export default job({ name: 'held', build: () => FLOWS[env('CASE')]().write(jsonl(env('OUTPUT'))) });
