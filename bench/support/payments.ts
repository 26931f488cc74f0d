import { appendFileSync, writeFileSync } from 'node:fs';
import { type Finished, program, timeProcess } from './programs.ts';

/** Asks for a table's rows, and sums over each of their columns. `length` is the function that counts characters. */
export function checkQuery(length = 'char_length'): string {
  const digits = (column: string, mark: string): string =>
    `CAST(replace(CAST(${column} AS CHAR(20)), '${mark}', '') AS INTEGER)`;
  return `SELECT count(*), sum(id), sum(${digits('booked_on', '-')}), sum(${length}(account)),
    sum(${digits('amount', '.')}), sum(quantity), sum(${length}(memo)) FROM payments`;
}

/** Times the SQLite shell's own load of the file into the table `payments`, after the statements given. */
export function timeSqliteImport(database: string, file: string, ...statements: string[]): Promise<Finished> {
  return timeProcess(program('sqlite3'), [database, ...statements, `.import --csv --skip 1 '${file}' payments`]);
}

const WORDS = ['rent', 'invoice', 'refund', 'salary', 'fee', 'order', 'transfer', 'Gebühr'];

/** Writes random payments, about 55 bytes a row. One memo in twenty needs quotes. Returns what `checkQuery` must give. */
export function writePayments(path: string, count: number): number[] {
  const below = (limit: number): number => Math.floor(Math.random() * limit);
  const sums = [0, 0, 0, 0, 0, 0, 0];
  writeFileSync(path, 'id,booked_on,account,amount,quantity,memo\n');
  let lines = '';
  for (let id = 1; id <= count; id++) {
    const day = new Date(Date.UTC(2024, 0, 1 + below(1000))).toISOString().slice(0, 10);
    const account = `AC${below(1_000_000)}`;
    const amount = `${below(100_000)}.${String(below(100)).padStart(2, '0')}`;
    const quantity = below(500);
    const isQuoted = below(20) === 0;
    const memo = `${WORDS[below(WORDS.length)]}${isQuoted ? ', "late"' : ''} ${below(1_000_000)}`;
    lines += `${id},${day},${account},${amount},${quantity},${isQuoted ? `"${memo.replaceAll('"', '""')}"` : memo}\n`;
    const terms = [
      1,
      id,
      Number(day.replaceAll('-', '')),
      account.length,
      Number(amount.replace('.', '')),
      quantity,
      memo.length,
    ];
    for (const [index, term] of terms.entries()) sums[index]! += term;
    if (id % 10_000 === 0 || id === count) {
      appendFileSync(path, lines);
      lines = '';
    }
  }
  return sums;
}
