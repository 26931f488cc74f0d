export type { AggregateOptions, Group } from '../components/aggregate.ts';
export type { Delay, DelayOptions } from '../components/delay.ts';
export { from, type Messages } from '../components/from.ts';
