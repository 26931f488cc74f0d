// Sends COUNT messages, one at a time, by the way in WAY, and prints how long each took until its result had committed.
import { deepStrictEqual } from 'node:assert';
import { EventEmitter, on, once } from 'node:events';
import { request } from 'node:http';
import { setTimeout } from 'node:timers/promises';
import { env, from, job, openSender, openStore, poll, readResults, results, serve, sharedQueue } from 'millrace';
import { webhook } from 'millrace/channels';
import { tap } from 'rxjs';

const WARM_UP = 30;
const count = WARM_UP + Number(env('COUNT'));
const events = new EventEmitter();
const store = await openStore();

const WAYS = {
  iterable() {
    const sent = on(events, 'sent');
    return { source: from(sent, { live: true }), send: (id) => events.emit('sent', id), idOf: ([id]) => id };
  },
  async sender() {
    const sender = await openSender(sharedQueue('ids'), { store });
    return { source: sharedQueue('ids'), send: (id) => sender.send(id), idOf: (id) => id };
  },
  webhook: () => ({
    source: webhook('ids'),
    async send(id) {
      const options = { method: 'POST', headers: { 'Content-Type': 'application/json' } };
      const [reply] = await once(request(new URL('webhooks/ids', service.url), options).end(`${id}`), 'response');
      deepStrictEqual(reply.resume().statusCode, 202);
    },
    idOf: ({ body }) => body,
  }),
};

const telling = {
  kind: 'telling',
  operator: () => tap(({ values, ledger }) => values.length > 0 && ledger.onCommit.push(() => events.emit('done'))),
};

const name = env('WAY');
const { source, send, idOf } = await WAYS[name]();
const build = () => poll(source).queue('waiting').transform(idOf).pipe(telling).write(results(name));
const service = await serve(job({ name, build }), { store, port: 0, trustLocal: true });

const times = [];
for (let id = 0; id < count; id++) {
  await setTimeout(2 + Math.random() * 6);
  const sentAt = performance.now();
  const done = once(events, 'done').then(() => times.push(performance.now() - sentAt));
  await Promise.all([done, send(id)]);
}
await service.stop();

const ids = [];
for await (const { value } of readResults(store, name)) ids.push(value);
deepStrictEqual(ids, [...times.keys()]);
await store.close();
console.log(JSON.stringify(times.slice(WARM_UP)));
