import { pino } from 'pino';

const log = pino({ level: 'silent' });

/** What a format makes of a file with this text: each record's value, or for a bad one its error. */
export async function readText(format, text: string, options) {
  const bytes = Buffer.from(text);
  const place = { identity: 'memory:', read: async () => ({ blocks: [bytes], size: bytes.length }) };
  const context = { polling: false, showsKeys: true, log, signal: new AbortController().signal };
  const reader = await format({ place, path: 'in' }, options).openReader(context, undefined);
  const records: any[] = []; // oxlint-disable-line typescript/no-explicit-any
  try {
    for (let page; (page = await reader.read(1000)) !== 'end';) {
      const found = [...page.values];
      for (const { index, error } of page.bad ?? []) {
        if (error.name !== 'RecordError') throw error;
        found.splice(index, 0, error);
      }
      records.push(...found);
    }
    return records;
  } finally {
    await reader.close();
  }
}
