import type { Logger } from 'pino';
import type { Page, Source } from '../../core/channel.ts';
import { decode, encode } from '../../core/codec.ts';
import { RefusedError } from '../../core/errors.ts';
import { getValue, keys, removalsUnder, scanValues } from '../../core/keyspace.ts';
import { option } from '../../core/options.ts';
import { type FlowPlan, type Input, inputsOf } from '../../core/plan.ts';
import type { State, Store } from '../../core/store.ts';
import {
  type Checkpoint,
  firstCheckpoint,
  loadCheckpoints,
  refuseOtherSource,
  sourceMarkOf,
} from '../../engine/checkpoint.ts';
import type { Change } from '../../engine/delivery.ts';
import { createInstance, type Instance, instanceChange, latestInstance, unitOf } from '../instance.ts';
import type { Job } from '../job.ts';
import { loggerOf } from '../log.ts';
import { pathOf } from '../plan/child-run.ts';
import { type StoredFlow, storedFlows } from '../plan/stored-flows.ts';
import { sinksOf } from '../trial/replace-channels.ts';
import { asOwner, withChannelContext } from './ownership.ts';
import { type RepairOptions, repairOptions } from './repair-options.ts';
import { findSubjects, firstSubjects, nameOf, refuseRunning, type Subject } from './subjects.ts';

export interface Rewind {
  job: string;
  params: Record<string, string>;
  /** The identity of the source whose cursor moves. */
  source: string;
  to: string;
  /** The sinks that will get whatever is read again. */
  sinks: string[];
}

export interface RewindOptions extends RepairOptions<Rewind> {
  /** A value of the source's cursor, such as an id or a time, as text. */
  to: string;
  /** The name of the source's stage, or of its step, if the job has several with a cursor. */
  source?: string | undefined;
}

/** A source of one of the job's flows. */
interface Cursor extends Omit<StoredFlow, 'build'> {
  /** As the user names it. */
  id: string;
  plan: FlowPlan;
  input: Input;
}

type Sought = Pick<Page<unknown>, 'position' | 'state'>;

const rewindOptions = option.object({ ...repairOptions, to: option.text, source: option.optional(option.text) });

/**
 * Moves a source's cursor back or forward, so that the next run reads each record whose cursor is `to` or later.
 * Messages that have been read and are still on their way stay. It is one commit, so it happens whole or not at all.
 */
export async function rewindJob(
  store: Store,
  job: Job | string,
  options: RewindOptions,
): Promise<Rewind & { done: boolean }> {
  rewindOptions(options, 'rewindJob()');
  const { to, confirm = () => true } = options;
  const log = loggerOf(options.log);
  const name = nameOf(job);
  const subject = await onlySubject(store, job, options);
  await refuseRunning(store, name, [subject]);
  const jobPlan = await subject.plan();
  const find = async (latest: Instance | undefined): Promise<Cursor & { instance: Instance }> => {
    const instance = latest ?? createInstance(subject.name, store.durable && jobPlan.job.identity !== 'run');
    const cursor = chooseCursor(await storedFlows(store, jobPlan, unitOf(instance)), options.source);
    const isDone = instance.completed ?? (cursor.state && cursor.state.status !== 'begun');
    if (!isDone) return { ...cursor, instance };
    throw new RefusedError(
      `${instance.completed ? name : `the step '${cursor.step}'`} has completed, so it has no cursor to move. To start over: millrace reset ${name}`,
    );
  };

  const found = await find(await latestInstance(store.state, subject.name));
  // This also finds out whether the value fits, before anyone is asked.
  await seek(store, found, { to, log, token: 0 });
  const sinks = [...new Set(sinksOf(found.plan).map(({ identity }) => identity))];
  const rewind = { job: name, params: subject.params, source: found.input.source.identity, to, sinks };
  if (!(await confirm(rewind))) return { ...rewind, done: false };

  await asOwner(store, subject.name, log, async ({ latest, token, commit }) => {
    const { instance, ...cursor } = await find(latest);
    const sought = await seek(store, cursor, { to, log, token });
    await commit([
      instanceChange(instance),
      ...(await changesFor(store.state, cursor.unit.instance, cursor.plan, cursor.input, sought)),
    ]);
  });
  return { ...rewind, done: true };
}

async function onlySubject(store: Store, job: Job | string, { params }: RewindOptions): Promise<Subject> {
  const [only, another] = await firstSubjects(findSubjects(store, job, params), 2);
  if (!another) return only ?? (await firstSubjects(findSubjects(store, job, {}), 1))[0]!;
  throw new RefusedError(`${nameOf(job)} has run with several sets of parameters. Say which is meant, as name=value`);
}

function chooseCursor(flows: readonly StoredFlow[], id: string | undefined): Cursor {
  const all = flows.flatMap((flow) => cursorsOf(flow));
  const list = (some: Cursor[]): string =>
    some.map((each) => `'${each.id}' (${each.input.source.identity})`).join(', ');
  const named = all.filter((each) => id === undefined || each.id === id || each.step === id);
  if (named.length === 0) throw new RefusedError(`the flow has no source named '${id}'. It has ${list(all)}`);
  const movable = named.filter(({ input }) => input.source.seek !== undefined);
  if (movable.length === 1) return movable[0]!;
  throw new RefusedError(
    movable.length === 0
      ? `${named.map(({ input }) => input.source.identity).join(' or ')} has no cursor that can be moved, as an incremental source has. To read it all again, reset the job`
      : `the flow has several sources with a cursor: ${list(movable)}. Name one with --source`,
  );
}

function cursorsOf(flow: StoredFlow): Cursor[] {
  let plan: FlowPlan;
  try {
    plan = flow.build();
  } catch {
    // It depends on a step that has not run yet.
    return [];
  }
  return inputsOf(plan).map((input) => ({ ...flow, id: pathOf(flow.step, input.id), plan, input }));
}

async function seek(
  store: Store,
  { plan, input, unit: { instance } }: Cursor,
  { to, log, token }: { to: string; log: Logger; token: number },
): Promise<Sought> {
  const checkpoints = await loadCheckpoints(store.state, instance);
  refuseOtherSource(checkpoints, plan);
  const state = { values: <V>(prefix: string) => scanValues<V>(store.state, keys.stage(instance, input.id) + prefix) };
  return withChannelContext(store, { log, polling: input.polling !== undefined }, (context) =>
    input.source.seek!(
      { ...context, showsKeys: true, instance, token, state },
      to,
      sourceMarkOf(checkpoints, input.id)?.position,
    ),
  );
}

/** A commit that a kill left in doubt may still be applied, so it is moved too, or it would bring the old cursor back. */
async function changesFor(
  state: State,
  instance: string,
  plan: FlowPlan,
  { id, source }: Input,
  sought: Sought,
): Promise<Change[]> {
  const [checkpointKey, statePrefix] = [keys.checkpoints(instance) + id, keys.stage(instance, id)];
  const changes = new Map<string, string | undefined>(await removalsUnder(state, statePrefix));
  for (const [key, value] of sought.state ?? [])
    changes.set(statePrefix + key, value === undefined ? undefined : encode(value));
  const checkpoint = (await getValue<Checkpoint>(state, checkpointKey)) ?? firstCheckpoint(id);
  changes.set(checkpointKey, moved(checkpoint, source, sought));

  for (const sink of sinksOf(plan)) {
    const preparedKey = keys.prepared(instance, sink.id);
    const amended = (await getValue<Change[]>(state, preparedKey))
      ?.filter(([key]) => !key.startsWith(statePrefix))
      .map(([key, value]) => [
        key,
        key === checkpointKey ? moved(decode(value!) as Checkpoint, source, sought) : value,
      ]);
    if (amended) changes.set(preparedKey, encode(amended));
  }
  return [...changes];
}

function moved(checkpoint: Checkpoint, { identity }: Source<unknown>, { position }: Sought): string {
  const source = { identity, position, fingerprint: undefined, fraction: undefined };
  return encode({ ...checkpoint, source } satisfies Checkpoint);
}
