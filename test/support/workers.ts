import { mkdirSync, renameSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { listWorkers, type Store } from 'millrace';
import { launch } from './cli.ts';
import { folder } from './folder.ts';
import { cuttingProxy } from './proxy.ts';

/** Gives a process and its threads another host's name, and a clock that is wrong. */
const OTHER_MACHINE = `import { syncBuiltinESMExports } from 'node:module';
import os from 'node:os';
os.hostname = () => process.env.TEST_HOST;
syncBuiltinESMExports();
const RealDate = Date;
const now = () => RealDate.now() + Number(process.env.TEST_AHEAD);
globalThis.Date = new Proxy(RealDate, {
  construct: (target, args, as) => Reflect.construct(target, args.length > 0 ? args : [now()], as),
  get: (target, name) => (name === 'now' ? now : target[name]),
});`;

/** `numbers(sizes)` is a source with a part for each size. A part gives its numbers only as far as the gate is open. */
const PRELUDE = `import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { from, job, poll, read, results, sequence, step, task } from 'millrace';
import { jsonl } from 'millrace/channels';
const numbers = (sizes) => ({
  identity: 'numbers',
  partition: async () => sizes.map((size, part) => ({ data: part })),
  openReader: async ({ part = 0 }, last = 0) => ({
    async read(max) {
      if (last === sizes[part]) return 'end';
      const count = Math.min(max, Math.min(sizes[part], Number(readFileSync('gate', 'utf8'))) - last);
      if (count <= 0) return sleep(50, 'idle');
      return { values: Array.from({ length: count }, () => ({ part, n: ++last })), position: last };
    },
    close() {},
  }),
});
`;

/** A folder of flow modules, from which workers can be started as real processes. */
export function workerProject() {
  const home = folder();
  mkdirSync(home.path('flows'));
  const preload = pathToFileURL(home.write('other-machine.js', OTHER_MACHINE)).href;
  const open = (count) => renameSync(home.write('gate.new', String(count)), home.path('gate'));
  open(0);
  return {
    ...home,
    open,
    module: (name, text) => home.write(`flows/${name}.js`, PRELUDE + text),
    /** One on a server is on a machine of its own, and can be cut off. */
    async worker(store: string, host: string, { ahead = 0, modules = ['flows'], flags = [] as string[] } = {}) {
      const link = { isCut: false };
      const url = store.includes('://') ? await through(store, link) : store;
      const env = { NODE_OPTIONS: `--import=${preload}`, TEST_HOST: host, TEST_AHEAD: String(ahead) };
      const args = ['serve', ...modules, '--store', url, '--port', '0', '--trust-local', '--grace', '5s', ...flags];
      const worker = launch(args, { cwd: home.path(), env });
      await worker.said('serving');
      const api = /"url":"([^"]+)"/.exec(worker.output.stderr)?.[1];
      if (!api) throw new Error(worker.output.stderr);
      const post = (path) =>
        fetch(new URL(path, api), { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{}' });
      return { ...worker, link, host, api, launch: async (job) => (await post(`/api/jobs/${job}/launch`)).json() };
    },
  };
}

async function through(store: string, link: { isCut: boolean }) {
  const url = new URL((await cuttingProxy(store, () => link.isCut && 'before')).url);
  // The driver would otherwise ask the server for its address, and go round the proxy.
  if (url.protocol === 'mongodb:') url.searchParams.set('directConnection', 'true');
  return url.href;
}

/** By host, how many lanes of these kinds its worker has. */
export async function lanesByHost(store: Store, ...kinds: string[]) {
  const workers = await listWorkers(store);
  return Object.fromEntries(
    workers.map(({ name, lanes }) => [
      name.split(' ').at(-1)!,
      lanes.filter(({ kind }) => kinds.includes(kind)).length,
    ]),
  );
}
