import { backoffDelay } from './backoff.ts';
import type { Duration } from './duration.ts';
import { type ErrorChoice, errorChoiceOptions, isChosen } from './error-match.ts';
import { option } from './options.ts';

export interface RetryOptions extends ErrorChoice {
  /** Attempts in all, the first included. */
  maxAttempts: number;
  /** The longest wait after the first failure (default `200ms`). It doubles each time, with jitter. */
  backoff?: Duration;
  /** Default `30s`. */
  maxBackoff?: Duration;
}

export const retryOption = option.optional(
  option.object({
    maxAttempts: option.wholeNumber(1),
    backoff: option.withDefault(option.duration, '200ms'),
    maxBackoff: option.withDefault(option.duration, '30s'),
    ...errorChoiceOptions,
  }),
);

export type Retry = NonNullable<ReturnType<typeof retryOption>>;

/** How long to wait after this attempt has failed, unless there is to be no other. */
export function retryDelay(retry: Retry | undefined, attempt: number, error: unknown): number | undefined {
  if (!retry || attempt >= retry.maxAttempts || !isChosen(retry, error)) return undefined;
  return backoffDelay(attempt, { initial: retry.backoff, max: retry.maxBackoff });
}
