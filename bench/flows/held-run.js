// Runs bench/flows/held.js. Its clock leaps to 2101 once the stage in LEAP_WHEN_FULL holds all messages, so that they
// are all in the store at once and nobody has to wait.
import { startJob, systemClock } from 'millrace';
import held from './held.js';

const { COUNT, LEAP_WHEN_FULL } = process.env;
const YEAR = 365 * 86_400_000;

let ahead = 0;
const distant = new Set();
const clock = {
  now: () => Date.now() + ahead,
  setTimer(delay, callback) {
    if (delay < YEAR) return systemClock.setTimer(delay, callback);
    distant.add(callback);
    return () => distant.delete(callback);
  },
};

const execution = startJob(held, { clock });
const watch = setInterval(() => {
  if (ahead > 0 || execution.progress().stages[LEAP_WHEN_FULL]?.held !== Number(COUNT)) return;
  ahead = Date.UTC(2101, 0) - Date.now();
  for (const callback of distant) callback();
}, 20);
const { error } = await execution.finished;
clearInterval(watch);
if (error) throw new Error(error.message);
