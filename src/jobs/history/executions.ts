import { decode } from '../../core/codec.ts';
import { RefusedError } from '../../core/errors.ts';
import { after, keys, withPrefix } from '../../core/keyspace.ts';
import { option } from '../../core/options.ts';
import { show } from '../../core/show.ts';
import type { State, Store } from '../../core/store.ts';
import {
  type ExecutionRecord,
  idPrefixAt,
  loadRecord,
  loadSteps,
  type StepStatus,
  totalsSoFar,
} from '../execution-record.ts';
import { isStillRunning } from '../inspect.ts';
import { pageLimitOption } from '../page-limit.ts';
import type { Tally } from '../summary.ts';
import { Intersection } from './id-lists.ts';
import { index } from './indexes.ts';
import { type Intervention, interventionsIn } from './interventions.ts';
import { requestedStops } from './stop-requests.ts';

export const STATUSES = [
  'running',
  'stopping',
  'completed',
  'drained',
  'stopped',
  'failed',
  'refused',
  'running-elsewhere',
  'interrupted',
  'abandoned',
] as const;

export type Status = (typeof STATUSES)[number];

/** An execution as it is now. One that hasn't ended has what its instance has committed so far. */
export interface ExecutionStatus extends Omit<ExecutionRecord, 'subject' | 'values' | 'status' | 'totals'> {
  status: Status;
  totals: Tally;
}

export interface ExecutionDetail extends ExecutionStatus {
  /** None for a job that is one flow. */
  steps: StepStatus[];
  /** The last 100 replays, corrections and discards of its instance's dead letters, newest first. */
  interventions: Intervention[];
}

export interface ExecutionFilter {
  job?: string | undefined;
  status?: Status | readonly Status[] | undefined;
  instance?: string | undefined;
  /** Each must be as history shows it. */
  params?: Readonly<Record<string, string>> | undefined;
  /** It started at or after `since`, and before `until`. */
  since?: Date | undefined;
  until?: Date | undefined;
  /** The `next` of the page before, or an execution's id. */
  after?: string | undefined;
}

export interface ExecutionPage {
  executions: ExecutionStatus[];
  /** Set if there may be more. */
  next?: string;
}

export class NoSuchExecutionError extends RefusedError {
  constructor(store: Store, id: string) {
    super(`the store ${store.location} has no execution ${show(id)}. It may have been pruned`);
  }
}

export const MAX_PAGE = 1000;

/** The index entries that one page may read. Only common terms that seldom meet need so many. */
const BUDGET = 12_000;

function isExecutionId(value: string): boolean {
  return /^[\da-z]{15}$/.test(value);
}

const timeOption = option.optional(
  option.define('a valid Date', (value) => (value instanceof Date && value.getTime() >= 0 ? value : undefined)),
);
const statusOption = option.oneOf(...STATUSES);
const queryOption = option.object({
  job: option.optional(option.name),
  status: (value: unknown, label: string) => [value ?? []].flat().map((each) => statusOption(each, label)),
  instance: option.optional(option.name),
  params: option.withDefault(
    option.recordOf(option.define('text', (value) => (typeof value === 'string' ? value : undefined))),
    {},
  ),
  since: timeOption,
  until: timeOption,
  after: option.optional(
    option.define("an execution's id, or the `next` of a page", (value) =>
      typeof value === 'string' && /^[\da-z]{15}-?$/.test(value) ? value : undefined,
    ),
  ),
  limit: pageLimitOption(MAX_PAGE, 50),
});

/** A page of executions, newest first. Its work is bounded, so it may be short or empty although `next` is set. */
export async function findExecutions(
  store: Store,
  query: ExecutionFilter & { limit?: number | undefined } = {},
): Promise<ExecutionPage> {
  const { job, status, instance, params, since, until, after: last, limit } = queryOption(query, 'findExecutions()');
  const groups = [
    ...(instance === undefined ? [] : [[index.instance(instance)]]),
    ...Object.entries(params).map(([name, value]) => [index.param(job, name, value)]),
    ...(status.length > 0 ? [[...new Set(status.flatMap(storedAs))].map((each) => index.status(job, each))] : []),
  ];
  if (groups.length === 0 || (instance !== undefined && job !== undefined)) groups.push([index.all(job)]);
  // A place that ends in a dash is itself still to come.
  const starts = [last?.endsWith('-') ? last.slice(0, -1) : last && after(last), until && idPrefixAt(+until - 1)];
  const from = starts.reduce<string>((latest, start) => (start && start > latest ? start : latest), '');
  const ids = new Intersection(store.state, groups, { from, to: since ? idPrefixAt(+since - 1) : '\x7f' });

  const executions: ExecutionStatus[] = [];
  while (executions.length <= limit && ids.position !== undefined && ids.cost < BUDGET) {
    const records = await loadRecords(store.state, await ids.take(limit + 1 - executions.length, BUDGET));
    const found = await statusesOf(store, records);
    executions.push(...found.filter((each) => status.length === 0 || status.includes(each.status)));
  }
  if (executions.length > limit) return { executions: executions.slice(0, limit), next: executions[limit - 1]!.id };
  const { position } = ids;
  if (position === undefined) return { executions };
  return { executions, next: isExecutionId(position) ? `${position}-` : position.slice(0, -1) };
}

/** Only its lease and the requests to stop tell what has become of an execution that is stored as running. */
function storedAs(status: Status): string[] {
  return status === 'stopping' ? ['running'] : status === 'interrupted' ? ['running', status] : [status];
}

/** All executions that pass the filter, newest first. */
export async function* listExecutions(store: Store, filter: ExecutionFilter = {}): AsyncGenerator<ExecutionStatus> {
  let place = filter.after;
  do {
    const { executions, next } = await findExecutions(store, { ...filter, after: place, limit: 100 });
    yield* executions;
    place = next;
  } while (place !== undefined);
}

export async function getExecution(store: Store, id: string): Promise<ExecutionDetail | undefined> {
  const [execution] = await statusesOf(store, await loadRecords(store.state, isExecutionId(id) ? [id] : []));
  if (!execution) return undefined;
  const steps = await loadSteps(store.state, id);
  if (!isLive(execution)) {
    const all = steps.flatMap((step) => [step, ...step.partitions]);
    for (const step of all) if (step.status === 'running') step.status = 'interrupted';
  }
  return { ...execution, steps, interventions: await interventionsIn(store.state, execution.instance) };
}

export function isLive({ status }: { status: string }): boolean {
  return status === 'running' || status === 'stopping';
}

/** The latest execution of each of these jobs, or of each job in the store. */
export async function latestExecutions(store: Store, jobs?: readonly string[]): Promise<ExecutionStatus[]> {
  const { state } = store;
  const ids: string[] = [];
  if (jobs) {
    const firsts = await Promise.all(jobs.map((job) => firstId(state, index.all(option.name(job, 'the job')))));
    ids.push(...firsts.filter((id) => id !== undefined));
  } else {
    const range = withPrefix(index.all('').slice(0, -1));
    for (let key; (key = (await state.scanKeys(range, 1))[0]);) {
      const cut = key.lastIndexOf('/') + 1;
      ids.push(key.slice(cut));
      range.from = withPrefix(key.slice(0, cut)).to;
    }
  }
  return statusesOf(store, await loadRecords(state, ids));
}

/**
 * The executions whose process has died, and whose instance nobody has taken up since, newest first. One that ran as a
 * step is left out, since it resumes with its plan.
 */
export async function interruptedExecutions(store: Store): Promise<ExecutionStatus[]> {
  const records: ExecutionRecord[] = [];
  for await (const record of recordsUnder(store.state, index.status(undefined, 'running')))
    if (record.startedBy === undefined && !(await isStillRunning(store, record.subject))) records.push(record);
  return (await statusesOf(store, records)).filter(({ status }) => status === 'interrupted');
}

/** A job's records, newest first. */
export function executionRecords(state: State, job: string): AsyncGenerator<ExecutionRecord> {
  return recordsUnder(state, index.all(job));
}

/** The record of an instance's latest execution. */
export async function lastRecordOf(state: State, instance: string): Promise<ExecutionRecord | undefined> {
  const id = await firstId(state, index.instance(instance));
  return id === undefined ? undefined : loadRecord(state, id);
}

export async function requireRecord(store: Store, id: string): Promise<ExecutionRecord> {
  const record = isExecutionId(id) ? await loadRecord(store.state, id) : undefined;
  if (!record) throw new NoSuchExecutionError(store, id);
  return record;
}

export async function requireExecution(store: Store, id: string): Promise<ExecutionStatus> {
  return (await statusesOf(store, [await requireRecord(store, id)]))[0]!;
}

async function firstId(state: State, prefix: string): Promise<string | undefined> {
  return (await state.scanKeys(withPrefix(prefix), 1))[0]?.slice(prefix.length);
}

async function* recordsUnder(state: State, prefix: string): AsyncGenerator<ExecutionRecord> {
  const ids = new Intersection(state, [[prefix]], withPrefix(''));
  while (ids.position !== undefined) yield* await loadRecords(state, await ids.take(200));
}

async function loadRecords(state: State, ids: readonly string[]): Promise<ExecutionRecord[]> {
  const values = await state.get(ids.map((id) => keys.executions + id));
  return values.flatMap((value) => (value === undefined ? [] : (decode(value) as ExecutionRecord)));
}

async function statusesOf(store: Store, records: readonly ExecutionRecord[]): Promise<ExecutionStatus[]> {
  const { state } = store;
  const stops = records.some(({ status }) => status === 'running') ? await requestedStops(store.records) : [];
  async function statusOf(record: ExecutionRecord): Promise<ExecutionStatus> {
    const isAlive = record.status === 'running' && (await isStillRunning(store, record.subject));
    // It may have ended, and given up its lease, since its record was read.
    if (record.status === 'running' && !isAlive) record = (await loadRecord(state, record.id)) ?? record;
    const { subject: _subject, values: _values, ...shown } = record;
    const totals = record.totals ?? (await totalsSoFar(state, record, await loadSteps(state, record.id)));
    if (record.status !== 'running') return { ...shown, totals };
    const isAsked = stops.includes(record.id);
    const status = !isAlive ? 'interrupted' : isAsked ? 'stopping' : 'running';
    return { ...shown, status, totals, ...(isAsked && { stopRequested: true }) };
  }
  return Promise.all(records.map(statusOf));
}
