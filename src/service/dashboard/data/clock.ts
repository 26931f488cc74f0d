import { Signal, useSignal } from './signal.ts';

/** By how much the service's clock is ahead of the browser's. */
let lead = 0;
const second = new Signal(0);

setInterval(() => {
  if (!document.hidden) second.value++;
}, 1000);

export function noteServiceTime(time: string): void {
  lead = Date.parse(time) - Date.now();
}

/** The service's time. The component is drawn again each second. */
export function useNow(): number {
  useSignal(second);
  return Date.now() + lead;
}
