import type { Batch, Chunk } from '../../core/chunk.ts';
import { countMessages } from '../../core/origin.ts';

/** The chunk with the messages that are replayed at this point, which count as created there. */
export function withReplayed(chunk: Chunk, batches: Map<string, Batch> | undefined, stage: string): Chunk {
  const batch = batches?.get(stage);
  if (!batch) return chunk;
  const { values, origins, ledger } = chunk;
  ledger.countsOf(stage).created += countMessages(batch.origins);
  return { values: values.concat(batch.values), origins: origins.concat(batch.origins), ledger };
}
