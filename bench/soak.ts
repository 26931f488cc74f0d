// Whether a service that has worked off a backlog stays the same size under steady load.
import { deepStrictEqual, ok, strictEqual } from 'node:assert';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { countDeadLetters, openStore, pruneHistory, readResults, type Store } from 'millrace';
import { startProvider } from '../scripts/stand-in-provider/server.ts';
import { describeSample, HEADING, judge, type Sample, takeSample } from './soak/samples.ts';
import { priceOf, Shop } from './soak/shop.ts';
import { projectFile } from './support/programs.ts';
import { withService } from './support/service.ts';

const MINUTES = Number(process.env.BENCH_SECONDS ?? 1800) / 60;
const BACKLOG = Number(process.env.BENCH_BACKLOG ?? 5e6);
/** Ten times the rate at which five million pile up in two days. */
const PER_SECOND = 300;
const SAMPLES_A_MINUTE = 4;
/** By then the backlog's keys have been forgotten. */
const SETTLING_MINUTES = 2;

export async function benchSoak(folder: string): Promise<void> {
  console.log(
    `\nThe service for ${MINUTES} minutes: a backlog of ${BACKLOG.toLocaleString('en')} orders, and ${PER_SECOND} more a second`,
  );
  const shop = new Shop(folder);
  shop.place(BACKLOG);
  const catalogue = await startProvider({ longestReply: 20 }, ({ searchParams }) => [
    200,
    priceOf(Number(searchParams.get('article'))),
  ]);
  const storeFile = join(folder, 'store.db');
  const store = await openStore(storeFile);
  const env = { FOLDER: folder, CATALOGUE_URL: catalogue.url, PROBE_FILE: join(folder, 'probe.json') };
  const node = ['--expose-gc', '--import', projectFile('bench/soak/probe.js'), projectFile('dist/cli.js')];
  const serve = ['serve', projectFile('bench/flows/soak'), '--store', storeFile, '--port', '0', '--trust-local'];
  const samples: Sample[] = [];
  try {
    await withService([...node, ...serve], env, async ({ url }) => {
      console.log(HEADING);
      for await (const minute of underLoad(shop)) {
        for (const path of ['metrics', 'api/overview']) ok(await (await fetch(new URL(path, url))).text());
        // The service keeps history for 30 days and prunes it hourly, which half an hour would never show.
        await pruneHistory(store, { olderThan: '1m' });
        const count = samples.push(takeSample(env.PROBE_FILE, storeFile, { minute, outstanding: shop.outstanding }));
        if (count % SAMPLES_A_MINUTE === 0) console.log(describeSample(samples.at(-1)!));
      }
      for (let left = Infinity; shop.outstanding > 0 && shop.outstanding < left; await setTimeout(30_000))
        left = shop.outstanding;
    });
    await checkOutput(shop, store);
  } finally {
    catalogue.close();
    shop.close();
    await store.close();
  }
  console.log(
    `  ${shop.placed.toLocaleString('en')} orders, ${catalogue.accepted.length.toLocaleString('en')} calls and ${shop.bad} dead letters: all as in the model`,
  );

  const caughtUp = samples.find(({ outstanding }) => outstanding < PER_SECOND * 30)?.minute ?? Infinity;
  const steady = samples.filter(({ minute }) => minute >= caughtUp + SETTLING_MINUTES);
  ok(steady.length >= 3 * SAMPLES_A_MINUTE, 'the backlog left too little time to judge the steady load');
  console.log(`  The backlog was gone after ${caughtUp} minutes. From ${SETTLING_MINUTES} minutes later:`);
  deepStrictEqual(judge(samples, steady), [], 'the service grows');
}

/** Places orders until the time is up, and gives the minute whenever a sample is due. */
async function* underLoad(shop: Shop): AsyncGenerator<number> {
  const startedAt = performance.now();
  const seconds = (): number => (performance.now() - startedAt) / 1000;
  for (let sample = 1; sample <= MINUTES * SAMPLES_A_MINUTE; sample++) {
    const minute = sample / SAMPLES_A_MINUTE;
    for (; seconds() < minute * 60; await setTimeout(200))
      shop.place(BACKLOG + Math.floor(seconds() * PER_SECOND) - shop.placed);
    yield minute;
  }
}

async function checkOutput(shop: Shop, store: Store): Promise<void> {
  const results = async (name: string): Promise<unknown[]> => {
    const values = [];
    for await (const { value } of readResults(store, name)) values.push(value);
    return values;
  };
  shop.check();
  deepStrictEqual(await results('priced'), shop.latest.slice(-10_000));
  strictEqual(await countDeadLetters(store, { job: 'orders' }), shop.bad);
  const ticks = (await results('ticks')) as number[];
  ok(ticks.length >= Math.min(100, MINUTES * 30), 'the schedule has missed times');
  const unbroken = ticks.map((_, index) => ticks[0]! + 2000 * index);
  deepStrictEqual(ticks, unbroken);
}
