// Starts the fixture's jobs, from the working directory, on the store that its argument names. When each has got as far as it
// can, the process kills itself.
import { setTimeout } from 'node:timers/promises';
import Database from 'better-sqlite3';
import { type Clock, loadJob, openStore, type Progress, serve, setRetention, startJob, systemClock } from 'millrace';
import { pino } from 'pino';

/** The jobs run long ago, so what they put off is due whenever the fixture is opened. */
let behind = Date.now() - Date.parse('2025-01-01T00:00:00Z');
const clock: Clock = { ...systemClock, now: () => Date.now() - behind };

const store = await openStore(process.argv[2]);
const settings = { store, clock, log: pino({ level: 'error' }) };
await setRetention(store, 'forever');

const shop = new Database('shop.db');
shop.exec(`
  PRAGMA journal_mode = WAL;
  CREATE TABLE payments (id INTEGER, booked_on TEXT, amount TEXT, memo TEXT);
  CREATE TABLE entries (id INTEGER);
  CREATE TABLE orders (id INTEGER PRIMARY KEY, items TEXT);
  CREATE TABLE sales (id INTEGER PRIMARY KEY, shop TEXT);
  INSERT INTO orders VALUES (1, 'flour salt');
  INSERT INTO sales VALUES (1, 'north'), (2, 'south'), (3, 'north'), (4, 'north'), (5, 'south');
`);
const rowsIn = (table: string): unknown => shop.prepare(`SELECT count(*) FROM ${table}`).pluck().get();

const service = await serve('flows/daily.js', { ...settings, http: false });
let hasFired = false;
service.onStart(() => (hasFired = true));
behind -= 7 * 3_600_000;
await until(() => hasFired && service.jobs()[0]!.runCount === 0);

const orders = await start('orders');
await until(() => orders().written === 1);
shop.exec("INSERT INTO orders VALUES (2, 'rye slow-yeast'), (3, 'oats')");
const [reminders, takings] = [await start('reminders'), await start('takings')];
await start('plan');
await until(() => orders().read === 3 && reminders().read === 2 && takings().read === 5 && rowsIn('entries') === 6);
await start('load');
await until(() => rowsIn('payments') === 4);
process.kill(process.pid, 'SIGKILL');

async function start(name: string): Promise<() => Progress> {
  const execution = startJob(await loadJob(`flows/${name}.js`), settings);
  return () => execution.progress();
}

async function until(condition: () => boolean): Promise<void> {
  const signal = AbortSignal.timeout(30_000);
  while (!condition()) await setTimeout(5, undefined, { signal });
}
