// `npm start`: runs flows/geocode.ts over a backlog of customers, against a local provider that enforces its limit.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { type Execution, type Group, loadJob, openStore, readResults, startJob, type Store } from 'millrace';
import { pino } from 'pino';
import type { Customer, Place } from '../flows/geocode.ts';
import { seedCustomers } from './seed-customers.ts';
import { startStandInGeocoder } from './stand-in-geocoder.ts';

const CUSTOMERS = 290;
const PER_SECOND = 50;

const folder = mkdtempSync(join(tmpdir(), 'millrace-demo-'));
process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
seedCustomers(join(folder, 'shop.db'), CUSTOMERS);
const provider = await startStandInGeocoder({ perSecond: PER_SECOND, longestReply: 200 });
Object.assign(process.env, {
  DATABASE_URL: `sqlite:${join(folder, 'shop.db')}`,
  GEOCODER_URL: provider.url,
  GEOCODER_RATE: `${PER_SECOND}/s`,
  GEOCODER_MAX_CONSUMERS: '32',
});

console.log(`flows/geocode.ts looks up the two addresses of ${CUSTOMERS} customers.`);
console.log(`A stand-in provider on this machine refuses more than ${PER_SECOND} calls in any second.\n`);

const store = await openStore(join(folder, 'store.db'));
const job = await loadJob(fileURLToPath(new URL('../flows/geocode.ts', import.meta.url)));
const execution = startJob(job, { store, log: pino({ level: 'warn' }) });
process.on('SIGINT', () => execution.stop());
await watchUntilIdle(execution);
execution.stop();
const { written, deadLetters, durationMs, error } = await execution.finished;

console.log(
  `\n${written} customers geocoded in ${(durationMs / 1000).toFixed(1)} s, with ${deadLetters} dead letters.`,
);
console.log(`The provider answered ${provider.accepted.length} calls and refused ${provider.refused.length}.`);
if (error) console.error(`error: ${error.message}`);
await printResults(store, 3);
await store.close();
provider.close();
process.exitCode = written === CUSTOMERS ? 0 : 1;

/** A polling job never ends by itself, so this returns when the backlog is done and the consumers have wound down. */
async function watchUntilIdle(running: Execution): Promise<void> {
  const startedAt = performance.now();
  let shown = { at: -Infinity, consumers: 0 };
  console.log('  time  queued  geocoded  consumers');
  while (!(await Promise.race([running.finished, setTimeout(50)]))) {
    const progress = running.progress();
    const { depth = 0, consumers = 1 } = progress.queues[0] ?? {};
    const at = (performance.now() - startedAt) / 1000;
    if (consumers !== shown.consumers || at - shown.at >= 1) {
      shown = { at, consumers };
      console.log(
        `${at.toFixed(1).padStart(5)}s${String(depth).padStart(8)}${String(progress.written).padStart(10)}  ${'#'.repeat(consumers)} ${consumers}`,
      );
    }
    if (progress.written + progress.deadLetters === CUSTOMERS && consumers === 1) return;
  }
}

async function printResults(from: Store, count: number): Promise<void> {
  console.log('\nThe first results:');
  for await (const { sequence, value } of readResults<Group<Customer, Place[]>>(from, 'geocoded')) {
    const places = value.parts.flat().map(({ display_name, lat, lon }) => `${display_name} (${lat}, ${lon})`);
    console.log(`  customer ${value.original.id}: ${places.join(' and ')}`);
    if (sequence === count) return;
  }
}
