import { text } from 'node:stream/consumers';
import { read } from 'millrace';
import { api } from 'millrace/channels';
import { listSink, range, run } from './flows.ts';
import { serve } from './server.ts';

export const records = (count, from = 1) => range(count, from).map((id) => ({ id }));

/** A reply with a status or headers of its own. */
export class Answer {
  readonly parts;

  constructor(status, body: unknown = {}, headers = {}) {
    this.parts = { status, body, headers };
  }
}

/** A JSON API on loopback. `answer` gets each request's query, and `calls` has them all. */
export async function pagedApi(answer, options = {}) {
  const calls: Record<string, string>[] = [];
  const url = await serve((request, response) => {
    const { searchParams, pathname } = new URL(request.url!, url);
    const query = Object.fromEntries(searchParams);
    calls.push(query);
    void text(request).then(async (sent) => {
      const given = await answer(query, { request, path: pathname, body: sent && JSON.parse(sent) });
      const { status, body, headers } = (given instanceof Answer ? given : new Answer(200, given)).parts;
      response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body));
    }, response.destroy.bind(response));
  });
  return { url, calls, client: (more = {}) => api({ baseUrl: url, rate: '5000/s', ...options, ...more }) };
}

export async function readAll(source, options = {}) {
  const sink = listSink();
  const summary = await run(() => read(source).write(sink), options);
  return { rows: sink.rows, summary };
}

/** All that the store holds under a part of its keys, as text. */
export async function storedUnder(store, part) {
  const entries = await store.state.scan({ from: 'work/', to: 'work0' }, 100_000);
  return entries.filter(({ key }) => key.includes(part)).map(({ value }) => value);
}
