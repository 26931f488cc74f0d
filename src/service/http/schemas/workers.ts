import { z } from 'zod';
import { named, time } from './common.ts';

const lane = z.object({
  job: z.string(),
  kind: z.enum(['flow', 'shard', 'execution', 'partition']),
  name: z.string().optional().describe('Of a shard or a partition.'),
});

const worker = named(
  'Worker',
  z.object({
    id: z.string(),
    name: z.string(),
    labels: z.array(z.string()),
    joinedAt: time,
    isDraining: z.boolean(),
    lanes: z.array(lane),
    leaves: z
      .array(z.object({ job: z.string(), reason: z.string() }))
      .describe('The jobs that it leaves to others, because its module or its input differs from theirs.'),
  }),
);

export const workerList = z.object({ items: z.array(worker) });
