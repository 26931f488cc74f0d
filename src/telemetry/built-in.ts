import { type Definition, Family } from './family.ts';

export const PREFIX = 'millrace_';

/** Steps, stages and limiters may be named after parameters, so even their number is capped, for each job. */
const MAX_SERIES_OF_A_JOB = 1000;

const SECONDS = [0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600];

/** Prometheus keeps `job` for the target, so Millrace's is `job_name`. */
const JOB = ['job_name'];
const FLOW = [...JOB, 'step'];
const STAGE = [...FLOW, 'stage'];
const QUEUE = [...FLOW, 'queue'];
const LIMITER = [...JOB, 'limiter'];
const QUOTA = [...LIMITER, 'window_seconds', 'scope'];

function define(type: Definition['type'], name: string, labels: readonly string[], help: string): Family {
  return new Family({
    name: PREFIX + name,
    type,
    help,
    labels,
    ...(type === 'histogram' && { buckets: SECONDS }),
    maxSeries: MAX_SERIES_OF_A_JOB,
    isPerFirstLabel: labels.length > 0,
  });
}

// prettier-ignore
/** What accumulates for as long as the process lives. */
export const kept = {
  active: define('gauge', 'jobs_active', JOB, 'Executions that are running in this process.'),
  executions: define('counter', 'executions_total', [...JOB, 'status'], 'Executions that have ended, by their status.'),
  executionTime: define('histogram', 'execution_duration_seconds', JOB, 'How long executions took.'),
  failed: define('gauge', 'job_failed', JOB, "1 if the job's latest execution has failed, died or been refused, else 0."),
  lastSuccess: define('gauge', 'job_last_success_timestamp_seconds', JOB, 'When the job last completed or drained.'),
  steps: define('counter', 'steps_total', [...FLOW, 'status'], 'Steps that have ended, by their status.'),
  stepTime: define('histogram', 'step_duration_seconds', FLOW, 'How long steps took.'),
  read: define('counter', 'records_read_total', FLOW, 'Records read from all sources, and committed.'),
  written: define('counter', 'records_written_total', FLOW, 'Messages committed to all sinks.'),
  deadLetters: define('counter', 'dead_letters_total', FLOW, 'Dead letters made.'),
  messages: define('counter', 'stage_messages_total', [...STAGE, 'outcome'], 'Messages that a stage took in, gave out, filtered or failed.'),
  permits: define('counter', 'limiter_permits_total', LIMITER, 'Attempts that a limiter let through.'),
  waits: define('counter', 'limiter_waits_total', LIMITER, 'Attempts that had to wait for a limiter.'),
  waitTime: define('counter', 'limiter_wait_seconds_total', LIMITER, 'How long attempts waited for a limiter, in all.'),
  refusals: define('counter', 'limiter_refusals_total', LIMITER, 'Calls that the provider refused for their rate.'),
};

// prettier-ignore
/** What is so at one instant. Each scrape fills a set of its own. */
export function momentary() { // oxlint-disable-line typescript/explicit-function-return-type
  return {
    waiting: define('gauge', 'flows_waiting', [...FLOW, 'reason'], 'Running flows, by what holds them back.'),
    held: define('gauge', 'stage_held_messages', STAGE, "Messages that wait in a stage's state."),
    busy: define('gauge', 'stage_busy_ratio', STAGE, 'For what share of the last few seconds a stage had work under way.'),
    depth: define('gauge', 'queue_depth', QUEUE, 'Messages in a queue.'),
    capacity: define('gauge', 'queue_capacity', QUEUE, 'The depth at which what feeds a queue waits.'),
    age: define('gauge', 'queue_oldest_age_seconds', QUEUE, "How long a queue's oldest message has waited."),
    consumers: define('gauge', 'queue_consumers', QUEUE, 'How many calls each stage behind a queue may run at once.'),
    growAbove: define('gauge', 'queue_grow_above', QUEUE, 'The depth above which consumers grow.'),
    shrinkBelow: define('gauge', 'queue_shrink_below', QUEUE, 'The depth below which consumers shrink.'),
    waitingCalls: define('gauge', 'limiter_waiting_calls', LIMITER, 'Attempts that wait for a limiter now.'),
    quotaUsed: define('gauge', 'limiter_quota_used', QUOTA, 'How much of a quota all processes have used in its window.'),
    quotaLimit: define('gauge', 'limiter_quota_limit', QUOTA, 'How much a quota allows in its window.'),
    unresolved: define('gauge', 'dead_letters_unresolved', JOB, 'Dead letters in the store that are neither replayed nor discarded.'),
    state: define('gauge', 'job_state', [...JOB, 'state'], '1 for the state that the job is in on this replica.'),
    broken: define('gauge', 'broken_modules', [], 'Flow modules that could not be loaded.'),
    storeUp: define('gauge', 'store_up', [], '1 if the store answered when it was last asked for metrics, else 0.'),
    cpu: define('counter', 'process_cpu_seconds_total', [], 'Processor time that the process has used.'),
    memory: define('gauge', 'process_resident_memory_bytes', [], 'Memory that the process holds.'),
  };
}

export type Momentary = ReturnType<typeof momentary>;

export function isBuiltIn(name: string): boolean {
  return Object.values({ ...kept, ...momentary() }).some(({ definition }) => definition.name === name);
}
