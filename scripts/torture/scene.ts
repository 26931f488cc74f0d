import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createDatabase } from '../servers/clients.ts';
import { type Proxy, startProxy, type Verdict } from '../servers/proxy.ts';
import { type Case, isServer, type Sink } from './cases.ts';
import { mountSmallDisk, type SmallDisk } from './disk.ts';
import { Life } from './life.ts';
import { INPUT } from './model.ts';
import { createOutput, type Places, query } from './outputs.ts';
import type { SharedServers } from './servers.ts';

/** A case's input, store and sinks, and the one command that is run on them again and again. */
export class Scene {
  readonly case: Case;
  readonly servers: SharedServers;
  readonly lives: Life[] = [];
  /** As the torturer reaches them. The command goes through proxies. */
  readonly places: Places;
  disk: SmallDisk | undefined;
  /** Sees all that the command sends to a server. */
  decide: (sent: string) => Verdict = () => false;
  readonly #bundle: string;
  readonly #proxies: Proxy[] = [];
  readonly #urls: Omit<Places, 'folder'>;

  constructor(subject: Case, servers: SharedServers, bundle: string, folder: string) {
    this.case = subject;
    this.servers = servers;
    this.#bundle = bundle;
    this.#urls = { store: `sqlite:${folder}/store.db`, sink: `sqlite:${folder}/sink.db` };
    this.places = { folder, ...this.#urls };
  }

  async setUp(outputs: string[]): Promise<void> {
    const { folder } = this.places;
    const rows = INPUT.map(({ id, value }) => `${id},${value}`);
    writeFileSync(join(folder, 'input.csv'), `id,value\n${rows.join('\n')}\n`);
    await query(`sqlite:${folder}/input.db`, 'CREATE TABLE input (id INTEGER PRIMARY KEY, value INTEGER)');
    await query(`sqlite:${folder}/input.db`, `INSERT INTO input VALUES (${rows.join('), (')})`);
    await this.servers.whileUp(async () => {
      await this.#place('store', this.case.store);
      await this.#place('sink', this.case.sink);
      for (const name of outputs) await createOutput(this.case.sink, this.places.sink, name);
    });
    if (this.case.strikes.some(({ fault }) => fault === 'full-disk')) this.disk = await mountSmallDisk(folder);
  }

  launch(): Life {
    const { shape, sink, chunk, atomic } = this.case;
    const settings = { shape, sink, chunk, atomic, folder: this.places.folder, url: this.#urls.sink };
    const command = [process.execPath, join(this.#bundle, 'dist/cli.js'), 'run', join(this.#bundle, 'job.js')];
    const options = ['--store', this.#urls.store, '--json', ...(shape === 'polling' ? ['--drain'] : [])];
    const life = new Life([...(this.disk?.enter ?? []), ...command, ...options], {
      PATH: process.env.PATH,
      TORTURE_CASE: JSON.stringify(settings),
    });
    this.lives.push(life);
    return life;
  }

  async close(): Promise<void> {
    for (const life of this.lives) life.signal('SIGKILL');
    await Promise.all(this.lives.map(({ ended }) => ended));
    for (const proxy of this.#proxies) proxy.close();
    await this.disk?.unmount();
  }

  async #place(role: 'store' | 'sink', kind: Sink): Promise<void> {
    if (!isServer(kind)) return;
    const { url } = await createDatabase(this.servers.urlOf(kind));
    const proxy = await startProxy(url, (sent) => this.decide(sent));
    this.#proxies.push(proxy);
    this.places[role] = url;
    // Otherwise the driver would go round the proxy, to the address that the replica set names.
    this.#urls[role] = proxy.url + (kind === 'mongodb' ? '?directConnection=true' : '');
  }
}
