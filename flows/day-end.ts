// Reconciles a bank statement with the ledger, and then reports the breaks or closes the day:
//   millrace run flows/day-end.ts folder=2026-03-02
import { rm, writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { branch, job, nowhere, parallel, read, sequence, step, task } from 'millrace';
import { csv, sql } from 'millrace/channels';
import { z } from 'zod';

type Payment = { account: string; memo: string; amount: string };
type Entry = { account: string; reference: string | null; amount: string };

const KINDS = { leftOnly: 'not at the bank', rightOnly: 'not in the ledger', ambiguous: 'duplicate' };

function identify({ account, memo, amount }: Payment): Entry {
  const reference = /\bR\d{9}\b/.exec(memo)?.[0];
  if (!reference) throw new Error('the memo has no reference');
  return { account, reference, amount };
}

export default job({
  name: 'day-end',
  // It has the day's statement.csv and ledger.csv. However its path is spelled, it is one piece of work.
  params: z.object({ folder: z.string().transform((path) => resolve(path)) }),
  build: ({ params: { folder } }) => {
    const totals = { count: 'count', sum: { sum: 'amount' } } as const;
    const statement = csv(`${folder}/statement.csv`, {
      columns: { account: 'text', memo: 'text', amount: 'decimal' },
      trailer: { prefix: 'TOTAL', columns: { count: 'integer', sum: 'decimal' }, totals },
    });
    const ledger = csv(`${folder}/ledger.csv`, { columns: { account: 'text', reference: 'text', amount: 'decimal' } });

    const out = `${folder}/day-end`;
    const db = sql(`sqlite:${out}/entries.db`);
    const paid = db.table<Payment>('paid', { create: true });
    const booked = db.table<Entry>('booked', { create: true });
    const breaks = db.table<Entry & { kind: string }>('breaks', { create: true });

    const partitions = { hash: 'account' } as const;
    const payments = read(paid, { partitions }).transform(identify, {
      // With no reference it matches nothing, so it becomes a break and doesn't fail the day.
      fallback: ({ message: { account, amount } }) => ({ account, reference: null, amount }),
    });
    const match = step(
      'match',
      read(booked, { partitions })
        .match(payments, { on: ['account', 'reference', { decimal: 'amount' }] })
        .filter((pair) => pair.status !== 'matched')
        .transform(({ status, left, right }) => ({ kind: KINDS[status], ...(left ?? right) }))
        .write(breaks),
    );

    return sequence(
      step('check-totals', read(statement).write(nowhere())),
      task('clear', () => rm(out, { recursive: true, force: true })), // what an earlier instance has left
      parallel(step('load-statement', read(statement).write(paid)), step('load-ledger', read(ledger).write(booked))),
      match,
      branch('outcome', ({ outcome }) => (outcome(match).written > 0 ? 'breaks' : 'clean'), {
        breaks: step(
          'report',
          read(breaks)
            .sort(['kind', 'account', 'reference'])
            .write(csv(`${out}/breaks.csv`)),
        ),
        clean: task('close-day', () => writeFile(`${out}/closed`, '')),
      }),
    );
  },
});
