import { existsSync, readFileSync } from 'node:fs';
import { api, csv, jsonl } from 'millrace/channels';
import { fakeApi, type FakeRoute, type SampleRecord, sinkChecks, sourceChecks } from 'millrace/testing';
import Papa from 'papaparse';
import { describeChecks } from '../support/checks.ts';
import { jsonLines } from '../support/cli.ts';
import { folder } from '../support/folder.ts';

const FORMATS = {
  csv: {
    open: (path) => csv(path, { columns: { id: 'integer', name: 'text' } }),
    format: (records) => Papa.unparse({ fields: ['id', 'name'], data: records }),
    parse: (text) => Papa.parse(text, { header: true, dynamicTyping: true, skipEmptyLines: true }).data,
  },
  jsonl: {
    open: (path) => jsonl<SampleRecord>(path),
    format: (records) => records.map((record) => `${JSON.stringify(record)}\n`).join(''),
    parse: jsonLines,
  },
};

for (const [name, { open, format, parse }] of Object.entries(FORMATS)) {
  describeChecks(
    `reading ${name}`,
    sourceChecks<SampleRecord>({
      create: (records) => ({ source: open(folder().write(`in.${name}`, format(records))) }),
    }),
  );

  function create() {
    const path = folder().path(`out.${name}`);
    return { sink: open(path), read: () => (existsSync(path) ? parse(readFileSync(path, 'utf8')) : []) };
  }
  const bad = { id: 0, name: Promise.resolve() };
  describeChecks(`writing ${name}`, sinkChecks<SampleRecord>({ create, bad }));
  describeChecks(`writing ${name} under poll`, sinkChecks<SampleRecord>({ create, bad, polling: true }));
}

async function served(routes: Record<string, FakeRoute>) {
  const fake = await fakeApi({ routes });
  return { client: api({ baseUrl: fake.url, rate: '5000/s' }), close: () => fake.close() };
}

function pageOf(records, from = '0') {
  const next = Number(from) + (records.length > 20 ? 100 : 3);
  return { data: records.slice(Number(from), next), next: next < records.length ? String(next) : null };
}

const items = (body) => body.data;
const byCursor = { cursor: ({ body }) => body.next, param: 'from' };

for (const [name, paginate] of Object.entries({ cursor: byCursor, offset: { offset: 'from' } })) {
  describeChecks(
    `API pages by ${name}`,
    sourceChecks<SampleRecord>({
      async create(records) {
        const { client, close } = await served({ 'GET /list': ({ query }) => pageOf(records, query.from) });
        return { source: client.pages('/list', { items, paginate }), close };
      },
    }),
  );
}

describeChecks(
  'incremental API pages',
  sourceChecks({
    polling: true,
    record: (id) => ({ id, updated: new Date(Date.UTC(2026, 0, 1, id)).toISOString() }),
    async create(records) {
      const since = (time) => records.filter(({ updated }) => !time || new Date(updated) >= new Date(time));
      const { client, close } = await served({ 'GET /list': ({ query }) => pageOf(since(query.since), query.from) });
      const source = client.pages('/list', {
        items,
        paginate: byCursor,
        incremental: { by: 'updated', param: 'since' },
      });
      return { source, add: (more) => records.push(...more), close };
    },
  }),
);

describeChecks(
  'the HTTP sink, to a provider that keeps idempotency keys',
  sinkChecks<SampleRecord>({
    bad: { id: 0 },
    ordered: false,
    async create() {
      const taken = new Map();
      const { client, close } = await served({
        'POST /list': ({ headers, body }) =>
          body.id === 0 ? new Response(null, { status: 422 }) : void taken.set(headers['idempotency-key'], body),
      });
      return { sink: client.sink('/list'), read: () => [...taken.values()], close };
    },
  }),
);
