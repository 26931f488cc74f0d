import { Signal } from './signal.ts';

/** While the service doesn't answer, the time of its last answer. */
export const lostSince = new Signal<number | undefined>(undefined);

/** Goes up when all that is shown should be asked for again at once. */
export const refreshes = new Signal(0);

let answeredAt = Date.now();

export function noteAnswer(): void {
  answeredAt = Date.now();
  if (lostSince.value === undefined) return;
  lostSince.value = undefined;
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
