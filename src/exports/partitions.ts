export type { Part, Partition, PartitionContext } from '../core/partition.ts';
export type { Partitions } from '../flow/partitions-option.ts';
export { eachOf } from '../jobs/partitions/each-of.ts';
