import { existsSync } from 'node:fs';
import { jsonl } from 'millrace/channels';
import { type SampleRecord, sinkChecks, sourceChecks } from 'millrace/testing';
import { describeChecks } from '../../support/checks.ts';
import { jsonLines } from '../../support/cli.ts';
import { lines, plant, tree } from '../../support/files.ts';
import { folder } from '../../support/folder.ts';

function folderOf(records, options = {}) {
  const base = folder().path('in');
  let files = 0;
  const add = (more) => void plant(base, { [`${1000 + files++}`]: lines(more) });
  add(records.slice(0, 4));
  add(records.slice(4));
  return { source: jsonl<SampleRecord>(`${base}/`, options), add };
}

describeChecks('a glob', sourceChecks<SampleRecord>({ create: (records) => ({ source: folderOf(records).source }) }));

describeChecks(
  'an inbox',
  sourceChecks<SampleRecord>({
    polling: true,
    create: (records) => folderOf(records, { ready: { stableFor: 0 }, moveTo: { done: 'done' } }),
  }),
);

describeChecks(
  'split files',
  sinkChecks<SampleRecord>({
    bad: { id: 0, name: Promise.resolve() },
    ordered: false,
    create() {
      const out = folder().path('out');
      const files = () => Object.entries(existsSync(out) ? tree(out) : {}).filter(([name]) => !name.startsWith('.'));
      return {
        sink: jsonl<SampleRecord>(`${out}/{key}`, { splitBy: ({ id }) => id % 3 }),
        read: () => files().flatMap(([, text]) => jsonLines(text)),
      };
    },
  }),
);
