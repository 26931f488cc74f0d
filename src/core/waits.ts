import type { LimiterView, Wait } from './flow-view.ts';

/** What a limiter knows of itself, whichever flows use it. */
export interface LimiterGauge {
  /** Limiters with one name share their quota. It may hold a secret. */
  readonly name: string;
  gauge(): Pick<LimiterView, 'quotas' | 'pausedUntil'>;
}

/** Hears how one stage fares at one limiter. */
export interface LimiterUse {
  /** A permit was there at once. */
  granted(): void;
  awaited<T>(permit: Promise<T>): Promise<T>;
  refused(): void;
}

/** Where a source, stage or sink says what it waits for, so that the live view can name it. */
export interface Waits {
  useOf(limiter: LimiterGauge): LimiterUse;
  /** Marks a wait for an outage or a pause to end. */
  troubled<T>(trouble: Wait, wait: Promise<T>): Promise<T>;
  /** Says why a message has been put aside. */
  parked(reason: string): void;
}
