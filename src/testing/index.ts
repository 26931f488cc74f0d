// Testing flows
export { type MemorySinkHooks, memorySink } from '../jobs/trial/memory-sink.ts';
export { type FakeApi, fakeApi, type FakeApiOptions } from './api/fake-api.ts';
export type { FakeRequest, FakeRoute } from './api/routes.ts';
export { memorySource } from './memory-source.ts';
export type { Written } from './rig.ts';
export { type CrashOptions, type CrashResult, testCrashes } from './test-crashes.ts';
export { startTestJob, testJob, type TestOptions, type TestResult, type TestRun } from './test-job.ts';
export { VirtualClock } from './virtual-clock.ts';

// Testing channels
export type { Check, SampleRecord } from './conformance/check.ts';
export { sinkChecks, type SinkPlace, type SinkSubject } from './conformance/sink-checks.ts';
export { sourceChecks, type SourcePlace, type SourceSubject } from './conformance/source-checks.ts';

// Crashing a job on a store of your own
export { atEveryStep, runThroughCrashes } from './crashes.ts';
export { type CrashingStore, crashingStore } from './crashing-store.ts';
