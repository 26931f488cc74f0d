import type { Logger } from 'pino';
import type { Ledger } from '../core/chunk.ts';
import type { Clock } from '../core/clock.ts';
import type { FlowName } from '../core/flow-view.ts';
import type { FlowPlan } from '../core/plan.ts';
import type { Shared } from '../core/shared.ts';
import type { Store } from '../core/store.ts';
import type { FlowGauge } from '../telemetry/flow-gauge.ts';
import type { Checkpoint } from './checkpoint.ts';
import type { FailurePolicy } from './failure-policy.ts';
import type { FinishLine } from './finish-line.ts';
import type { Lease } from './lease.ts';
import type { Outages } from './outages.ts';
import type { Suspects } from './replay/suspects.ts';

/** What a flow needs to know of the execution that runs it. */
export interface RunSettings {
  readonly plan: FlowPlan;
  readonly store: Store;
  readonly shared: Shared;
  readonly job: string;
  /** Names the flow in the live view, metrics and spans. */
  readonly shownAs?: Omit<FlowName, 'job'>;
  /** Names the job with its parameters. Leases go by it, so that a new instance fences the one before. */
  readonly subject: string;
  readonly instance: string;
  /** Names the markers in its sinks. */
  readonly markerName: string;
  /** The execution's lease, on the subject. */
  readonly owner: Lease;
  /**
   * Set if the lanes of a polling flow are spread over processes. This run then has one shard, whose lease is its
   * `owner`, or else all lanes that belong to none.
   */
  readonly share?: { readonly shard?: string } | undefined;
  /** Set if other units share its skip limits. It is asked before a chunk with bad records commits, and may reject. */
  readonly admit?: ((checkpoint: Checkpoint, ledger: Ledger) => Promise<void>) | undefined;
  /** For a replay. While more requests are to come, it gives a promise that resolves when there may be new ones. */
  readonly nextWave?: () => Promise<void> | undefined;
  readonly drain: boolean;
  readonly outages: Outages;
  readonly log: Logger;
  readonly clock: Clock;
  /** Stop reading, and commit what is in flight. */
  readonly stopping: AbortSignal;
  /** Give up what is in flight. It never fires before `stopping`. */
  readonly signal: AbortSignal;
}

/** What the lanes of one running flow share. */
export interface RunContext extends RunSettings {
  /** It has a lane for each shard. */
  readonly plan: FlowPlan;
  readonly policy: FailurePolicy;
  readonly finishLine: FinishLine;
  readonly suspects: Suspects;
  readonly gauge: FlowGauge;
  /** The lanes that have yet to start, and are known to have nothing stored, and a token that no sink has seen. */
  readonly blankLanes: Set<string>;
  /** The latest of each lane. */
  readonly checkpoints: Map<string, Checkpoint>;
}
