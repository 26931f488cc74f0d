export type { ErrorMatch } from '../core/error-match.ts';
export type { RetryOptions } from '../core/retry.ts';
export type { SkipOptions } from '../core/skip.ts';
export type { DeadLetter } from '../engine/dead-letter.ts';
export type { ChunkOptions } from '../flow/chunk-option.ts';
export type { WriteOptions } from '../flow/draft.ts';
export { correctDeadLetter, type Correction, discardDeadLetters, type Discarded } from '../jobs/dead-letters/change.ts';
export { exportDeadLetters } from '../jobs/dead-letters/export.ts';
export type { DeadLetterFilter } from '../jobs/dead-letters/filter.ts';
export { type DeadLetterGroup, summarizeDeadLetters } from '../jobs/dead-letters/kinds.ts';
export {
  countDeadLetters,
  type DeadLetterPage,
  getDeadLetter,
  listDeadLetters,
  pageOfDeadLetters,
} from '../jobs/dead-letters/list.ts';
export { replayDeadLetters, type Replayed, type ReplayOptions } from '../jobs/dead-letters/replay.ts';
