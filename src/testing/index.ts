export { type CrashingStore, crashingStore } from './crashing-store.ts';
export { VirtualClock } from './virtual-clock.ts';
