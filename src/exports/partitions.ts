export type { Part, Partition, PartitionContext } from '../core/partition.ts';
export type { Partitions } from '../flow/partitions-option.ts';
