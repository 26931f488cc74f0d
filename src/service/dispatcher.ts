import { randomBytes } from 'node:crypto';
import type { Execution } from '../jobs/execution.ts';
import type { Offer, Placement } from '../jobs/plan/placement.ts';
import type { Summary } from '../jobs/summary.ts';
import { type Agenda, agendaOf, type Agendas, type Claim, type Lane, type Run, versionIn } from './agenda.ts';
import type { Entry } from './entry.ts';
import { type Fits, OTHER_MODULE } from './fits.ts';
import { postNotice } from './notices.ts';
import type { ServedExecution } from './service.ts';
import type { OwnShard, ShardKeeper } from './shard-keeper.ts';
import { type Opening, PATIENCE, spread, Vacancies } from './spread.ts';
import { inTurn, isHeldBack, reviewClaim, settle, whyHalted, whyWaiting } from './turns.ts';
import { guarded } from './wanted.ts';

export interface DispatcherSettings {
  replica: string;
  entries: ReadonlyMap<string, Entry>;
  /** How many runs that have an end may go on at once. Polling flows would hold their places for ever, so they take none. */
  concurrency: number;
  now(): number;
  fits: Fits;
  shards: ShardKeeper;
  /** The replicas that take work. */
  takers(): ReadonlySet<string>;
  /** Makes an edit of the board soon, and resolves when it is written. */
  publish(): Promise<void>;
  start(entry: Entry, run: Run, placement: Placement): Execution;
  /** Never rejects. */
  wasAskedToStop(execution: string): Promise<boolean>;
  onStart(started: ServedExecution): void;
  onEnd(ended: ServedExecution, summary: Summary): void;
}

/** A run in this process, until the board has its end. */
export interface Underway extends ServedExecution {
  run: string;
  isEndless: boolean;
  claim: Claim;
  wasHalted: boolean;
  asks: Asks;
  summary?: Summary;
}

/** What an execution wants of other replicas. */
interface Asks {
  offers: Set<Offer>;
  /** Set once it has come to a step that needs labels which this replica lacks. */
  labels?: string[];
}

export interface Departed {
  /** The replicas that have died or left. */
  gone: ReadonlySet<string>;
  /** Those of their claims whose executions had been told to stop. */
  stopped: ReadonlySet<string>;
}

const NOBODY: Departed = { gone: new Set(), stopped: new Set() };

const LOST_SECRET = {
  name: 'Error',
  message: 'its process has ended, and the store keeps no secret parameters. Launch it again',
};

/**
 * Who takes what: this replica claims runs on the board, and runs exactly those that the board says it has. A claim only
 * spreads the work. That an instance runs in one place, and once, rests on its own lease.
 */
export class Dispatcher {
  readonly #settings: DispatcherSettings;
  /** By claim. */
  readonly #underway = new Map<string, Underway>();
  readonly #vacancies = new Vacancies();
  #isDraining = false;

  constructor(settings: DispatcherSettings) {
    this.#settings = settings;
  }

  get isIdle(): boolean {
    return this.#underway.size === 0 && this.#settings.shards.isIdle;
  }

  running(): Underway[] {
    return [...this.#underway.values()].filter(({ summary }) => !summary);
  }

  underway({ claim }: Run): Underway | undefined {
    return claim && this.#underway.get(claim.id);
  }

  /** An edit of the board: settles what has ended here, frees what the departed had, and claims what may start. */
  plan(agendas: Agendas, departed: Departed = NOBODY): void {
    const { entries, replica, concurrency, fits, shards } = this.#settings;
    const takers = this.#settings.takers();
    this.#vacancies.look();
    const now = this.#settings.now();
    // A replica that has stalled may find its claim freed, and not yet taken.
    for (const underway of this.#underway.values()) {
      const run = runOf(agendas, underway);
      if (run?.crashes && !run.claim) run.claim = underway.claim;
    }
    const candidates: { run: Run; place: number }[] = [];
    const openings = new Map<Lane, Opening & { version?: string | undefined }>();
    let free = concurrency;
    for (const [name, entry] of entries) {
      const agenda = agendaOf(agendas, name);
      for (const run of agenda.runs) {
        this.#review(agenda, entry, run, departed, now);
        if (run.isEndless) shards.review(agenda, entry, run, fits.of(entry, run), departed.gone, now);
      }
      const finite = inTurn(agenda.runs.filter(({ isEndless }) => !isEndless));
      free -= finite.filter(({ claim }) => claim?.replica === replica).length;
      if (this.#isDraining || this.#whyHalted(agenda, entry, now)) continue;
      const mayStart = (run: Run): boolean =>
        !run.claim && !this.#whyNotHere(entry, run) && !whyWaiting(run, finite[0], entry.schedule, now);
      const freeFor = (run: Run, shard: string = ''): number => this.#vacancies.freeFor(`${name} ${run.id} ${shard}`);
      for (const run of agenda.runs.filter((each) => each.isEndless && !this.#whyNotHere(entry, each))) {
        const isMisfit = fits.isMisfit(entry, run);
        const { version } = fits.of(entry, run) ?? {};
        if (mayStart(run))
          openings.set(run, { lane: run, isMisfit: fits.givesWay(entry, run), version, freeFor: freeFor(run) });
        else openings.set(run, { lane: run, isMisfit, freeFor: undefined });
        for (const [shard, lane] of Object.entries((!isMisfit && runsShards(run) && run.shards?.lanes) || {})) {
          const isFree = !lane.claim && !isHeldBack(lane, now);
          openings.set(lane, { lane, isMisfit, freeFor: isFree ? freeFor(run, shard) : undefined });
        }
      }
      // One that another version has begun is left to a replica with that version, if there is one.
      const suits = (run: Run): boolean => !fits.givesWay(entry, run) || freeFor(run) >= PATIENCE.lastResort;
      for (const [place, run] of finite.entries()) if (mayStart(run) && suits(run)) candidates.push({ run, place });
    }
    for (const lane of this.#isDraining ? [] : spread(agendas, [...openings.values()], replica, takers))
      this.#claim(lane, now, openings.get(lane)!.version);
    // Each job's first run goes before any job's second, and then the one that has waited longest.
    const isBackfill = ({ cause }: Run): number => Number(cause === 'backfill');
    candidates.sort(
      (a, b) => isBackfill(a.run) - isBackfill(b.run) || a.place - b.place || waitsSince(a.run) - waitsSince(b.run),
    );
    for (const { run } of candidates.slice(0, Math.max(0, free))) this.#claim(run, now);
  }

  /** Starts and stops executions, to match the board. */
  follow(agendas: Agendas): void {
    const { entries, replica } = this.#settings;
    const now = this.#settings.now();
    const claims = new Set<string>();
    const halted = new Set<string>();
    const shards: OwnShard[] = [];
    for (const [name, entry] of entries) {
      const agenda = agendaOf(agendas, name);
      if (this.#isDraining || this.#whyHalted(agenda, entry, now)) halted.add(name);
      for (const run of agenda.runs) {
        for (const [shard, lane] of Object.entries(run.shards?.lanes ?? {})) {
          const isHalted = halted.has(name) || !runsShards(run) || lane.wantedBy !== undefined;
          if (lane.claim?.replica === replica) shards.push({ entry, run, name: shard, lane, isHalted });
        }
        if (run.claim?.replica !== replica) continue;
        claims.add(run.claim.id);
        if (!this.#underway.has(run.claim.id) && !halted.has(name) && !run.wantedBy) this.#start(entry, run, run.claim);
      }
    }
    for (const [id, underway] of this.#underway) {
      const run = runOf(agendas, underway);
      const isAnothers = run?.wantedBy !== undefined || (run?.claim !== undefined && run.claim.id !== id);
      if (underway.summary && !claims.has(id)) this.#underway.delete(id);
      else if (halted.has(underway.job) || !run || isAnothers) halt(underway);
    }
    this.#settings.shards.follow(shards);
  }

  /** Resolves when all has ended that runs here. */
  async drain(): Promise<void> {
    this.#isDraining = true;
    for (const underway of this.#underway.values()) halt(underway);
    await Promise.all([this.#settings.shards.stop(), ...this.running().map(({ execution }) => execution.finished)]);
  }

  /** Why a run that nobody has claimed hasn't started. */
  whyWaiting(agenda: Agenda, entry: Entry, run: Run): string {
    const { concurrency } = this.#settings;
    const now = this.#settings.now();
    const first = inTurn(agenda.runs).find(({ isEndless }) => !isEndless);
    return (
      this.#whyHalted(agenda, entry, now) ??
      whyWaiting(run, first, entry.schedule, now) ??
      this.#whyNotHere(entry, run) ??
      (this.#settings.fits.isMisfit(entry, run) ? OTHER_MODULE : undefined) ??
      (run.isEndless && !this.#isDraining ? 'it is being handed to a worker' : undefined) ??
      (this.#isDraining ? 'the service is stopping' : `the service runs at most ${concurrency} at once`)
    );
  }

  #review(agenda: Agenda, entry: Entry, run: Run, { gone, stopped }: Departed, now: number): void {
    if (run.claim && stopped.has(run.claim.id))
      return void settle(agenda, run, { status: 'stopped', wasHalted: false }, entry.schedule, now);
    const { summary, wasHalted = false, asks } = this.underway(run) ?? {};
    if (asks) {
      run.claim!.version ??= this.#settings.fits.of(entry, run)?.version;
      run.claim!.offers = asks.offers.size > 0 ? [...asks.offers] : undefined;
    }
    const hasLeftState = summary
      ? !['refused', 'running-elsewhere'].includes(summary.status)
      : gone.has(run.claim?.replica ?? '');
    if (hasLeftState) run.version = versionIn(run);
    if (summary?.status === 'stopped' && asks?.labels) run.labels = asks.labels;
    const ending =
      summary ?? (gone.has(run.request?.keeper ?? '') && { status: 'refused' as const, error: LOST_SECRET });
    if (ending) {
      if (!settle(agenda, run, { ...ending, wasHalted }, entry.schedule, now)) return;
      const failure = { job: entry.job.name, scheduledAt: run.scheduledAt, execution: summary?.execution };
      postNotice(agenda, entry.notify, { event: 'failure', ...failure, error: ending.error }, now);
    } else if (run.claim?.replica === this.#settings.replica && !this.underway(run)) {
      // It was halted before it started, or the store's reply to the claim was lost.
      run.claim = undefined;
    } else reviewClaim(run, gone, now, run.isEndless ?? false);
  }

  #whyHalted(agenda: Agenda, entry: Entry, now: number): string | undefined {
    return guarded(entry, () => whyHalted(agenda, entry.schedule, now));
  }

  #whyNotHere(entry: Entry, run: Run): string | undefined {
    const [{ error, kind }, { request, cause }] = [entry, run];
    const unlabelled = this.#settings.fits.whyUnlabelled(entry, run);
    if (unlabelled) return unlabelled;
    if (request)
      return request.keeper && request.keeper !== this.#settings.replica ? 'another replica has it' : undefined;
    const isKnown = kind === (cause === 'polling' ? 'polling' : 'scheduled');
    return error?.message ?? (isKnown ? undefined : 'another version of the job has asked for it');
  }

  #claim(lane: Lane | Run, now: number, version?: string): void {
    lane.claim = { id: randomBytes(6).toString('hex'), replica: this.#settings.replica, at: now, version };
    lane.notBefore = lane.wantedBy = undefined;
    if (!('id' in lane)) return;
    lane.hasBegun = true;
    lane.isElsewhere = undefined;
    if (!lane.isEndless) lane.labels = undefined;
  }

  #placementFor(asks: Asks): Placement {
    const { fits } = this.#settings;
    // The next round makes up for an edit that fails.
    const publish = (): Promise<void> => this.#settings.publish().catch(() => {});
    return {
      admits(labels) {
        if (!fits.hasAll(labels)) asks.labels ??= labels;
        return fits.hasAll(labels);
      },
      async offer(offer) {
        asks.offers.add(offer);
        void publish();
        return () => (asks.offers.delete(offer), publish());
      },
    };
  }

  #start(entry: Entry, run: Run, claim: Claim): void {
    const { cause, scheduledAt } = run;
    const asks: Asks = { offers: new Set() };
    const underway: Underway = {
      job: entry.job.name,
      cause,
      scheduledAt: scheduledAt === undefined ? undefined : new Date(scheduledAt),
      startedAt: new Date(),
      execution: this.#settings.start(entry, run, this.#placementFor(asks)),
      asks,
      run: run.id,
      isEndless: run.isEndless ?? false,
      claim,
      wasHalted: false,
    };
    this.#underway.set(claim.id, underway);
    void this.#awaitEnd(underway);
    this.#settings.onStart(underway);
  }

  async #awaitEnd(underway: Underway): Promise<void> {
    const summary = await underway.execution.finished;
    if (underway.asks.labels) underway.wasHalted = true;
    // An operator's stop holds, also if a drain or a window has come on top of it.
    if (underway.wasHalted && summary.execution && (await this.#settings.wasAskedToStop(summary.execution)))
      underway.wasHalted = false;
    underway.summary = summary;
    this.#settings.onEnd(underway, summary);
  }
}

/** Undefined if it is no longer wanted, as when a newer version of the job doesn't poll. */
function runOf(agendas: Agendas, { job, run }: Underway): Run | undefined {
  return agendas.get(job)?.runs.find(({ id }) => id === run);
}

/** A process that is no replica runs all of a flow's shards by itself. */
function runsShards({ isStopped, isElsewhere }: Run): boolean {
  return !isStopped && !isElsewhere;
}

function halt(underway: Underway): void {
  if (underway.summary || underway.wasHalted) return;
  underway.wasHalted = true;
  underway.execution.stop();
}

function waitsSince({ request, scheduledAt }: Run): number {
  return request?.at ?? scheduledAt ?? 0;
}
