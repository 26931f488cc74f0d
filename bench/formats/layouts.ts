import { appendFileSync, writeFileSync } from 'node:fs';
import { type Payment, payment } from './payments.js';

interface Layout {
  start?: string;
  row(row: Payment): string;
  between?: string;
  end?: string;
}

const asJson = (row: Payment): string => JSON.stringify(row).replace(/"amount":"([\d.]+)"/, '"amount":$1');

/** The text that each format's readers are given, and that its writers must write. */
export const LAYOUTS = {
  csv: {
    start: 'id,booked_on,account,amount,quantity,memo\n',
    row: ({ memo, ...rest }) =>
      `${Object.values(rest).join()},${memo.includes(',') ? `"${memo.replaceAll('"', '""')}"` : memo}\n`,
  },
  fixedWidth: {
    row: ({ id, booked_on, account, amount, quantity, memo }) =>
      `${String(id).padStart(8)}${booked_on}${account.padEnd(8)}${amount.padStart(9)}${String(quantity).padStart(4)}${memo.padEnd(24)}\n`,
  },
  jsonl: { row: (row) => `${asJson(row)}\n` },
  json: { start: '[', row: (row) => `\n ${asJson(row)}`, between: ',', end: '\n]\n' },
  xml: {
    start: '<?xml version="1.0" encoding="UTF-8"?>\n<payments>\n',
    row: (row) =>
      `  <payment>${Object.entries(row)
        .map(([name, value]) => `<${name}>${value}</${name}>`)
        .join('')}</payment>\n`,
    end: '</payments>\n',
  },
} satisfies Record<string, Layout>;

export type Format = keyof typeof LAYOUTS;

export function writeExpected(path: string, format: Format, count: number): void {
  const layout: Layout = LAYOUTS[format];
  writeFileSync(path, layout.start ?? '');
  let text = '';
  for (let id = 1; id <= count; id++) {
    text += layout.row(payment(id)) + ((id < count ? layout.between : layout.end) ?? '');
    if (id % 10_000 > 0 && id < count) continue;
    appendFileSync(path, text);
    text = '';
  }
}
