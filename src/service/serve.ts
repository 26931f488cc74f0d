import { statSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Logger } from 'pino';
import { backoffDelay } from '../core/backoff.ts';
import { type Clock, sleep, systemClock } from '../core/clock.ts';
import type { Duration } from '../core/duration.ts';
import { kindOf, messageOf } from '../core/errors.ts';
import { option } from '../core/options.ts';
import type { Store } from '../core/store.ts';
import { isJob, type Job } from '../jobs/job.ts';
import { loggerOf } from '../jobs/log.ts';
import { type NoticeHook, notifyOption, type NotifyOptions } from '../jobs/schedule/notify.ts';
import { storeFor } from '../jobs/store-for.ts';
import { ownFolder } from '../store/open-store.ts';
import { loadCatalog } from './catalog.ts';
import type { Listening, ListenOptions } from './http/listen.ts';
import { type RemoteWork, startRemoteWork } from './remote/remote-work.ts';
import { Replica } from './replica.ts';
import type { Service } from './service.ts';
import { endsWithin } from './within.ts';

export interface ServeOptions extends ListenOptions {
  /** An open store, which stays open, or the URL of one. Default: see `openStore`; it looks from the first module. */
  store?: Store | string | undefined;
  /** The URL of a MongoDB server for results. */
  results?: string | undefined;
  /** How many executions that have an end run at once in this process. Polling flows don't count. Default 8. */
  concurrency?: number | undefined;
  /** What this worker has that a step may ask for with its `label`. */
  labels?: readonly string[] | undefined;
  /** How long a stop waits for the work in flight. Default `20s`. */
  grace?: Duration | undefined;
  /** For the jobs that have no `notify` of their own, and for modules that can't be loaded. */
  notify?: string | NoticeHook | NotifyOptions | undefined;
  /** With false, no port is opened. */
  http?: boolean | undefined;
  /** Default: JSON lines on stderr. */
  log?: Logger;
  /** The time that schedules follow. Default: the store's. */
  clock?: Clock;
}

/** Jobs, and the paths of flow modules or of folders of them. */
export type Served = string | Job | readonly (string | Job)[];

const sourcesOption = option.listOf(
  option.define('a job, or the path of a module or a folder', (value) =>
    isJob(value) || (typeof value === 'string' && value !== '') ? value : undefined,
  ),
);

const serveOptions = option.object({
  store: option.anything,
  results: option.optional(option.text),
  concurrency: option.withDefault(option.wholeNumber(1), 8),
  labels: option.withDefault(option.listOf(option.name), []),
  grace: option.withDefault(option.duration, '20s'),
  notify: option.optional(notifyOption),
  http: option.withDefault(option.boolean, true),
  log: option.anything,
  clock: option.anything,
  port: option.anything,
  host: option.anything,
  token: option.anything,
  trustLocal: option.anything,
  webhookPort: option.anything,
  webhookHost: option.anything,
});

export async function startService(served: Served, options: ServeOptions = {}): Promise<Service> {
  const { results, labels, concurrency, grace, notify, http } = serveOptions(options, 'serve()');
  const {
    store: given,

    clock,
    port,
    host,
    token,
    trustLocal,
    webhookPort,
    webhookHost,
  } = options;
  const log = loggerOf(options.log);
  const sources = sourcesOption([served].flat(), 'what serve() is given');
  const catalog = await loadCatalog(sources);
  const near = folderOf(sources[0]!);
  const store = await whenItIsUp(() => storeFor(given, { near, results }), log);

  let listening: Listening | undefined;
  let remoteWork: RemoteWork | undefined;
  const close = async (graceLeft: number): Promise<void> => {
    // Last, because this replica's own flows may need it while they drain.
    await remoteWork?.stop(graceLeft);
    // Neither may keep a drain waiting for a store that doesn't answer.
    await endsWithin(5500, listening?.close());
    await endsWithin(1000, store.close());
  };
  const replica = new Replica(catalog, { store, log, labels, concurrency, grace, notify, clock, close });
  try {
    await replica.examine();
    remoteWork = await startRemoteWork(catalog.jobs.values(), store, log);
    if (http) {
      const { listen } = await import('./http/listen.ts');
      listening = await listen(replica, { port, host, token, trustLocal, webhookPort, webhookHost }, ownFolder(near));
      replica.url = listening.url;
    }
  } catch (error) {
    await replica.stop();
    throw error;
  }
  await replica.start();
  return replica;
}

function folderOf(source: string | Job): string {
  const path = typeof source === 'string' ? source : (source.module ?? '.');
  return statSync(path).isDirectory() ? path : dirname(path);
}

/** A service is often started together with its database. */
async function whenItIsUp(open: () => Promise<Store>, log: Logger): Promise<Store> {
  for (let tries = 1; ; tries++) {
    try {
      return await open();
    } catch (error) {
      if (kindOf(error) !== 'outage' && kindOf(error) !== 'elsewhere') throw error;
      log.warn(`waiting for the store: ${messageOf(error)}`);
      await sleep(systemClock, backoffDelay(tries, { initial: 1000, max: 10_000 }));
    }
  }
}
