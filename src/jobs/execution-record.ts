import { randomInt } from 'node:crypto';
import { encode } from '../core/codec.ts';
import type { ErrorReport } from '../core/fault.ts';
import { getValue, keys, scanValues } from '../core/keyspace.ts';
import type { State } from '../core/store.ts';
import { loadCheckpoints } from '../engine/checkpoint.ts';
import type { Change } from '../engine/delivery.ts';
import { indexKeysOf, statusKeysOf } from './history/indexes.ts';
import { type Outcome, sumTallies, type Tally, tallyOf } from './summary.ts';

/** One attempt at an instance, as history keeps it. */
export interface ExecutionRecord {
  id: string;
  job: string;
  subject: string;
  instance: string;
  /** As text, with no secret. */
  params: Record<string, string>;
  /** The values of the parameters that were not given as text. */
  values?: Record<string, unknown>;
  /** The parameters that are secret, or can't be stored. A resume must be given them again. */
  withheld?: string[];
  /** The path of the flow module, if the job was loaded from one. */
  module?: string | undefined;
  /** The working directory, which gives relative paths their meaning. */
  folder?: string;
  /** Where its results went, if not to the store. */
  results?: string;
  scheduledAt?: Date;
  drain?: true;
  /** Set if it ran as a step of another job: that job's instance, and the step. */
  startedBy?: string;
  /** `interrupted`: its process died. `abandoned`: an operator has closed its instance. */
  status: Outcome | 'running' | 'interrupted' | 'abandoned';
  /** Set if an operator asked it to stop. */
  stopRequested?: true;
  /** The planned pause at which it stopped. */
  pausedAt?: string | undefined;
  startedAt: Date;
  endedAt?: Date;
  /** What the instance had committed, over all of its executions, when this one ended. */
  totals?: Tally;
  error?: ErrorReport;
}

/** One execution's attempt at a step, or at a partition of one. */
export interface StepRecord {
  name: string;
  /** Set for a partition: its id within the step. */
  partition?: string | undefined;
  /** Such as `step`, `task` or `branch`. */
  kind: string;
  /** Such as a partition's range, or the way that a branch took. */
  description?: string | undefined;
  /** `passed-over`: an earlier execution had completed it. */
  status: Outcome | 'running' | 'interrupted' | 'passed-over';
  startedAt: Date;
  endedAt?: Date | undefined;
  /** The id under which its flow keeps checkpoints, which give its counts until it ends. */
  work?: string | undefined;
  /** What it had committed, over all executions, when it ended. */
  totals?: Tally | undefined;
  error?: ErrorReport | undefined;
}

/** A step with its counts, which for one that has partitions are their sum. */
export interface StepStatus extends Omit<StepRecord, 'work' | 'totals'> {
  totals: Tally;
  partitions: StepStatus[];
}

/** Counts down to the year 5188, so that the newest execution comes first in the keyspace. */
const END_OF_TIME = 36 ** 9 - 1;
const SERIALS = 36 ** 6;

/** Keeps the executions of one process in order within a millisecond. */
let serial = randomInt(SERIALS / 2, SERIALS);

/** The ids of executions that started at this time begin so, and those of earlier ones sort after it. */
export function idPrefixAt(time: number): string {
  return (END_OF_TIME - Math.min(Math.max(time, 0), END_OF_TIME)).toString(36).padStart(9, '0');
}

export function newExecutionId(time: number): string {
  serial = (serial || SERIALS) - 1;
  return idPrefixAt(time) + serial.toString(36).padStart(6, '0');
}

/** Stores a record and its place in the indexes. `before` is the record as it is stored now, if it is. */
export function executionChanges(record: ExecutionRecord, before?: ExecutionRecord): Change[] {
  return [
    [keys.executions + record.id, encode(record)],
    ...(before && before.status !== record.status ? statusKeysOf(before) : []).map((key): Change => [key, undefined]),
    ...(before ? statusKeysOf(record) : indexKeysOf(record)).map((key): Change => [key, '']),
  ];
}

export function stepChange(execution: string, record: StepRecord): Change {
  const names = record.partition === undefined ? [record.name] : [record.name, record.partition];
  return [
    keys.steps(execution) + names.map((name) => encodeURIComponent(name.toWellFormed())).join('/'),
    encode(record),
  ];
}

export function loadRecord(state: State, id: string): Promise<ExecutionRecord | undefined> {
  return getValue(state, keys.executions + id);
}

/** An execution's steps and partitions. Those that haven't ended have what they have committed by now. */
async function loadStepRecords(state: State, execution: string): Promise<StepRecord[]> {
  const records: StepRecord[] = [];
  for await (const record of scanValues<StepRecord>(state, keys.steps(execution))) {
    if (!record.totals && record.work !== undefined) record.totals = tallyOf(await loadCheckpoints(state, record.work));
    records.push(record);
  }
  return records;
}

/** Made on first use, which takes milliseconds. */
let collator: Intl.Collator | undefined;
const byName = (a: string, b: string): number =>
  (collator ??= new Intl.Collator('en', { numeric: true })).compare(a, b);

function nested(records: readonly StepRecord[]): StepStatus[] {
  const statusOf = ({ work: _work, totals, ...record }: StepRecord, partitions: StepStatus[] = []): StepStatus => ({
    ...record,
    totals: partitions.length > 0 ? sumTallies(partitions.map((each) => ['', each.totals])) : (totals ?? tallyOf([])),
    partitions: afterConsolidation(partitions),
  });
  const partitionsOf = (step: string): StepStatus[] =>
    records
      .filter(({ name, partition }) => name === step && partition !== undefined)
      .sort((a, b) => byName(a.partition!, b.partition!))
      .map((record) => statusOf(record));
  return records
    .filter(({ partition }) => partition === undefined)
    .sort((a, b) => a.startedAt.getTime() - b.startedAt.getTime())
    .map((record) => statusOf(record, partitionsOf(record.name)));
}

/**
 * A consolidation counts each row that it takes as one fewer held, which is right in a sum. On lines of their own, those
 * rows have left the partitions, which it empties in turn.
 */
function afterConsolidation(parts: StepStatus[]): StepStatus[] {
  const shown = structuredClone(parts);
  const consolidation = shown.find(({ kind }) => kind === 'consolidation');
  for (const [sink, taken] of Object.entries(consolidation?.totals.stages ?? {})) {
    let left = -taken.held;
    Object.assign(taken, { in: left, held: 0 });
    for (const own of shown.flatMap(({ totals }) => totals.stages[sink] ?? [])) {
      const moved = Math.min(own.held, left);
      [own.held, own.out, left] = [own.held - moved, own.out + moved, left - moved];
    }
  }
  return shown;
}

/** In the order in which they started. */
export async function loadSteps(state: State, execution: string): Promise<StepStatus[]> {
  return nested(await loadStepRecords(state, execution));
}

/** What the instance of an execution that hasn't ended has committed. */
export async function totalsSoFar(state: State, { instance }: ExecutionRecord, steps: StepStatus[]): Promise<Tally> {
  return steps.length > 0
    ? sumTallies(steps.map(({ name, totals }) => [name, totals]))
    : tallyOf(await loadCheckpoints(state, instance));
}

/** Closes the records of an execution whose process died, with what it had committed. The caller has taken its lease. */
export async function interruptionChanges(state: State, id: string | undefined): Promise<Change[]> {
  const record = id === undefined ? undefined : await loadRecord(state, id);
  return record?.status === 'running' ? closingChanges(state, record, 'interrupted') : [];
}

/** Gives an execution that is not running another status. The caller has taken its lease. */
export async function closingChanges(
  state: State,
  record: ExecutionRecord,
  status: ExecutionRecord['status'],
): Promise<Change[]> {
  const steps = await loadStepRecords(state, record.id);
  const totals = record.totals ?? (await totalsSoFar(state, record, nested(steps)));
  return [
    ...executionChanges({ ...record, status, totals }, record),
    ...steps
      .filter((step) => step.status === 'running')
      .map((step) => stepChange(record.id, { ...step, status: 'interrupted' })),
  ];
}
