export { type FakeApi, fakeApi, type FakeApiOptions } from './api/fake-api.ts';
export type { FakeRequest, FakeRoute } from './api/routes.ts';
export { type CrashingStore, crashingStore } from './crashing-store.ts';
export { VirtualClock } from './virtual-clock.ts';
