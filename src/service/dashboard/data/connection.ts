import { Signal } from './signal.ts';

/** While the service doesn't answer, the time of its last answer. */
export const lostSince = new Signal<number | undefined>(undefined);

/** Goes up when all that is shown should be asked for again at once. */
export const refreshes = new Signal(0);

/** Where one address always fails and the others answer, each recovery would otherwise bring on the next. */
const BETWEEN_RECOVERIES = 10_000;

let answeredAt = Date.now();
let recoveredAt = 0;

export function noteAnswer(): void {
  answeredAt = Date.now();
  if (lostSince.value === undefined) return;
  lostSince.value = undefined;
  if (answeredAt - recoveredAt < BETWEEN_RECOVERIES) return;
  recoveredAt = answeredAt;
  refresh();
}

export function noteSilence(): void {
  lostSince.value = answeredAt;
}

export function refresh(): void {
  refreshes.value++;
}

document.addEventListener('visibilitychange', refresh);
addEventListener('online', refresh);
