export type { ConsumerOptions, QueueOptions } from '../components/queue/queue.ts';
export { results, type ResultsOptions, type StoreSink } from '../components/results.ts';
export type { FileLine } from '../core/origin.ts';
export type { FlowPlan } from '../core/plan.ts';
export { poll, type PollOptions, read, type ReadOptions } from '../flow/sources.ts';
