export type { Headers, MessageContext } from '../components/call.ts';
export type { CallOptions, MessageFunction, RetryOptions } from '../components/caller.ts';
export type { ConcurrentOptions, MapOptions } from '../components/map-messages.ts';
export type { ThrottleOptions } from '../components/throttle.ts';
export type { Ready, WaitOptions } from '../components/wait-until.ts';
export { type Identity, type Job, job, type JobDefinition } from '../jobs/job.ts';
export { loadJob } from '../jobs/load-job.ts';
export type { Finder, Lookup } from '../core/lookup.ts';
