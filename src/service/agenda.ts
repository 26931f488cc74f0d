// What the service keeps in the store. It is plain JSON. Times are in milliseconds, by the store's clock.
import type { ErrorReport } from '../core/fault.ts';
import type { Offer } from '../jobs/plan/placement.ts';
import type { Notice, NoticeEvent } from '../jobs/schedule/notify.ts';
import type { RunCause } from './service.ts';

/** By job, all that the replicas on one store have to agree on. */
export type Agendas = Map<string, Agenda>;

/** What is asked of one job. */
export interface Agenda {
  isPaused?: true | undefined;
  /** Each of the schedule's times up to `through` has become a run, or was passed over. `next` is the one that follows. */
  cursor?: { through: number; next: number | undefined } | undefined;
  /** A run stays here until it has ended for good, so a kill at any point loses none. */
  runs: Run[];
  mail?: Partial<Record<NoticeEvent, Mailbox>>;
  /** How many dead letters the job had ever made, when they were last reported. */
  lettersMade?: number;
  /** Why it couldn't be built or loaded, as last reported. */
  broken?: string | undefined;
}

/** What one replica at a time may claim: a run, or a shard of one. */
export interface Lane {
  claim?: Claim | undefined;
  /** A replica with less to do has asked its owner to hand it over. */
  wantedBy?: string | undefined;
  notBefore?: number | undefined;
  failures?: number | undefined;
  error?: ErrorReport | undefined;
  /** The replica on which it has last failed, which lets the others try first. */
  failedOn?: string | undefined;
  /** How often in a row its replica has died soon after starting it. */
  crashes?: number | undefined;
}

/** A launch that is owed or under way. */
export interface Run extends Lane {
  /** One for each instance. */
  id: string;
  cause: RunCause;
  scheduledAt?: number | undefined;
  /** Set for a polling flow that isn't drained. */
  isEndless?: boolean | undefined;
  request?: Request | undefined;
  hasBegun?: true;
  /** Set while it stays stopped, because an operator has stopped its execution. */
  isStopped?: true | undefined;
  /** Set if its instance was found running in a process that is no replica. */
  isElsewhere?: true | undefined;
  /** Set once its missed deadline has been reported. */
  isLate?: true;
  /** Those that its next step asks for. */
  labels?: string[] | undefined;
  /** Of the module that has last run it, and so left its stored state. */
  version?: string | undefined;
  /** Its queue shards by name, as that version of its flow has them. */
  shards?: { version: string; lanes: Record<string, Lane> } | undefined;
}

/** What a launch or a resume has asked for. */
export interface Request {
  at: number;
  /** Encoded. Absent if one is a secret. */
  params?: string | undefined;
  /** The replica that then has them in its memory, and so is the only one that can run it. */
  keeper?: string | undefined;
  /** What that replica knows them by. */
  secret?: string | undefined;
  newInstance?: boolean | undefined;
  drain?: boolean | undefined;
  /** The latest execution with these parameters when it was asked for. If there is a later one, it has begun. */
  after?: string | undefined;
}

export interface Claim {
  /** Tells one start from the next. */
  id: string;
  replica: string;
  at: number;
  /** Of that replica's module. It becomes the run's, unless the run is refused. */
  version?: string | undefined;
  /** The steps whose partitions other replicas may take. */
  offers?: Offer[] | undefined;
}

/** The notices of one event. At most two are kept, however long their receiver is down. */
export interface Mailbox {
  /** It no longer changes, so each try sends the same. */
  sending?: { notice: Notice; replica?: string | undefined; failures: number; notBefore: number } | undefined;
  /** Stands for all that has happened since. */
  held?: Notice | undefined;
  quietUntil: number;
}

export function agendaOf(jobs: Agendas, job: string): Agenda {
  if (!jobs.has(job)) jobs.set(job, { runs: [] });
  return jobs.get(job)!;
}

/** The id of the run that keeps a polling job going. */
export const POLLING = 'polling';

export function timedRun(cause: RunCause, scheduledAt: number): Run {
  return { id: `at/${scheduledAt}`, cause, scheduledAt };
}

export function versionIn({ claim, version }: Run): string | undefined {
  return claim?.version ?? version;
}

/** The lanes that never end. */
export function* lanesIn(jobs: Agendas): Generator<Lane> {
  for (const { runs } of jobs.values())
    for (const run of runs) if (run.isEndless) yield* [run, ...Object.values(run.shards?.lanes ?? {})];
}

/** The replicas on which something depends. */
export function* replicasIn(jobs: Agendas): Generator<string> {
  for (const { runs, mail = {} } of jobs.values()) {
    for (const { claim, request, shards } of runs) {
      if (claim) yield claim.replica;
      for (const shard of Object.values(shards?.lanes ?? {})) if (shard.claim) yield shard.claim.replica;
      if (request?.keeper) yield request.keeper;
    }
    for (const { sending } of Object.values(mail)) if (sending?.replica) yield sending.replica;
  }
}
