// The same load with the driver alone: no checks, no transactions and no way to resume.
import { createReadStream } from 'node:fs';
import { Decimal128, MongoClient } from 'mongodb';
import Papa from 'papaparse';

const client = new MongoClient(process.env.DATABASE_URL, { writeConcern: { w: 'majority', journal: true } });
const payments = client.db().collection('payments');
const rows = createReadStream(process.env.INPUT, 'utf8').pipe(Papa.parse(Papa.NODE_STREAM_INPUT, { header: true }));
let batch = [];
let inserting;
rows.on('data', (row) => {
  batch.push({ ...row, id: Number(row.id), amount: new Decimal128(row.amount), quantity: Number(row.quantity) });
  if (batch.length < 10_000) return;
  const full = batch;
  batch = [];
  rows.pause();
  inserting = Promise.resolve(inserting).then(() => {
    const inserted = payments.insertMany(full, { forceServerObjectId: true });
    rows.resume();
    return inserted;
  });
});
rows.on(
  'end',
  () =>
    void Promise.resolve(inserting)
      .then(() => batch.length > 0 && payments.insertMany(batch))
      .then(() => client.close()),
);
