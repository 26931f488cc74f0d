import { writeSync } from 'node:fs';
import { env, job, read } from 'millrace';
import { csv, fixedWidth, json, jsonl, xml } from 'millrace/channels';
import { payment, Sums } from '../formats/payments.js';
import { columns } from './load.js';

const WIDTHS = [8, 10, 8, 9, 4, 24];
const placed = Object.fromEntries(
  Object.entries(columns).map(([name, type], at) => [name, { type, width: WIDTHS[at] }]),
);

const FILES = {
  csv: (path) => csv(path, { columns }),
  fixedWidth: (path) => fixedWidth(path, { columns: placed }),
  jsonl: (path) => jsonl(path, { columns }),
  json: (path) => json(path, { columns }),
  xml: (path) => xml(path, { element: 'payments/payment', columns }),
};

const payments = (count) => ({
  identity: 'payments',
  openReader: async (_context, last = 0) => ({
    async read(max) {
      const values = [];
      while (values.length < Math.min(max, 1024) && last < count) values.push(payment(++last));
      return values.length > 0 ? { values, position: last } : 'end';
    },
    close() {},
  }),
});

const summing = {
  identity: 'sums',
  async openWriter() {
    const sums = new Sums();
    return {
      commit: async (rows) => rows.forEach((row) => sums.add(row)),
      // With --json, the console is sent to stderr.
      close: () => void writeSync(1, `${sums.values.join()}\n`),
    };
  },
};

export default job({
  name: 'formats',
  build() {
    const file = FILES[env('FORMAT')](env('FILE'));
    return env('WORK') === 'read' ? read(file).write(summing) : read(payments(Number(env('COUNT')))).write(file);
  },
});
