import { hash } from 'node:crypto';
import type { Logger } from 'pino';
import { type Clock, sleep, systemClock } from '../../core/clock.ts';
import { encode } from '../../core/codec.ts';
import { kindOf, messageOf, RefusedError, RunningElsewhereError } from '../../core/errors.ts';
import { getValue, keys } from '../../core/keyspace.ts';
import { onAbort } from '../../core/on-abort.ts';
import type { FlowPlan } from '../../core/plan.ts';
import { sharedOn } from '../../core/shared.ts';
import type { Store } from '../../core/store.ts';
import { loadCheckpoints } from '../../engine/checkpoint.ts';
import { type DeadLetter, letterKeys, type LetterSource } from '../../engine/dead-letter.ts';
import type { Change } from '../../engine/delivery.ts';
import { Lease } from '../../engine/lease.ts';
import { Outages } from '../../engine/outages.ts';
import { requestChanges } from '../../engine/replay/request.ts';
import type { ExecutionRecord } from '../execution-record.ts';
import { lastRecordOf } from '../history/executions.ts';
import { InterventionEntry } from '../history/interventions.ts';
import type { GivenAgain } from '../history/launch.ts';
import { latestInstance } from '../instance.ts';
import { withLocks } from '../plan/locks.ts';
import { type Host, runFlow } from '../plan/run-flow.ts';
import { resultsToOpen } from '../route-results.ts';
import { DEFAULT_GRACE, Stopper } from '../stopper.ts';
import { storeFor } from '../store-for.ts';
import { changeLetters } from './change.ts';
import { jobInstanceOf } from './filter.ts';
import { type LetterFlow, letterFlowOf } from './letter-flow.ts';
import { LetterIds } from './letter-ids.ts';
import { listDeadLetters } from './list.ts';
import { hasUsedLabel, refuseClosedSinks, showsLabel, supplementOf, withoutPolling } from './replay-plan.ts';
import { WAVE, Waves } from './waves.ts';
import { withdrawRequests } from './withdraw.ts';

const LOOK_EVERY = 100;

export interface ReplaySettings extends GivenAgain {
  force: boolean;
  wait: number;
  mayRun: boolean;
  results: string | undefined;
  log: Logger;
  clock: Clock;
  signal: AbortSignal;
  enter: ((folder: string) => void) | undefined;
}

/** The replay of some letters of one job, step or partition, into the instance that made them. */
export class UnitReplay {
  /** The letters that this replay has handed over, or has found on their way. */
  readonly requested: LetterIds = new LetterIds();
  /** The labels of what it has added to a completed output. */
  readonly supplements: string[] = [];
  /** What history says of it. */
  readonly entry: InterventionEntry;
  readonly #store: Store;
  readonly #source: LetterSource;
  readonly #ids: LetterIds;
  readonly #waves: Waves;
  readonly #settings: ReplaySettings;
  readonly #giveUpAt: number;
  readonly #stopper = new Stopper();

  constructor(store: Store, source: LetterSource, ids: LetterIds, settings: ReplaySettings) {
    this.entry = new InterventionEntry('replay', source);
    this.#store = store;
    this.#source = source;
    this.#ids = ids;
    this.#waves = new Waves(store.state, source.instance, ids, (wave) => this.#request(wave));
    this.#settings = settings;
    // With no letters it only finishes what a crash has left, which is no reason to wait.
    this.#giveUpAt = Date.now() + (ids.size > 0 ? settings.wait : 0);
  }

  async run(): Promise<void> {
    const { instance, isPolling, job } = this.#source;
    const record = await lastRecordOf(this.#store.state, jobInstanceOf(instance));
    if (!record) throw new RefusedError(`the store has no execution of the instance of ${job} that made the letter`);
    const forget = onAbort(this.#settings.signal, () => this.#stopper.stop(DEFAULT_GRACE));
    const owner = new Lease(this.#store.lanes, record.subject, () => this.#stopper.stop(0));
    try {
      await (isPolling ? this.#intoService(record, owner) : this.#intoCompleted(record, owner));
    } finally {
      forget();
      this.#stopper.stop(0);
      this.#stopper.dispose();
      await owner.release();
    }
  }

  /** A running service takes the requests itself. If there is none, or it ends, the flow is run here without its source. */
  async #intoService(record: ExecutionRecord, owner: Lease): Promise<void> {
    const { state } = this.#store;
    const { mayRun } = this.#settings;
    const latest = await latestInstance(state, record.subject);
    let found =
      (mayRun && (await this.#take(owner))) || latest?.id !== record.instance ? await this.#find(record) : undefined;
    const waves = this.#waves;
    await waves.storeNext();
    while (!found) {
      await waves.storeWhileDue();
      if ((await waves.areTaken()) || !(await this.#pause())) return waves.storeRest();
      if (mayRun && (await this.#take(owner))) found = await this.#find(record);
    }
    // A message may wait in the flow for days, and the next run of the service gives it out.
    const cancel = systemClock.setTimer(
      Math.max(this.#settings.wait, LOOK_EVERY),
      () => void this.#stopWhenTaken().catch(() => {}),
    );
    const plan = withoutPolling(found.flow, await loadCheckpoints(state, found.unit.instance));
    await waves
      .feed((nextWave) => this.#runFlow(record, owner, found, plan, nextWave))
      .catch((error: unknown) => (kindOf(error) === 'interrupted' ? undefined : Promise.reject(error)))
      .finally(cancel);
    await waves.storeRest();
  }

  async #stopWhenTaken(): Promise<void> {
    while (!(await this.#waves.areTaken())) await sleep(systemClock, LOOK_EVERY, this.#stopper.stopping);
    this.#stopper.stop(DEFAULT_GRACE);
  }

  /**
   * Letters go in rounds, each of which ends by publishing what it has added. A round that a crash has left open may have
   * published already, so it is finished before any letter is added.
   */
  async #intoCompleted(record: ExecutionRecord, owner: Lease): Promise<void> {
    const { state, lanes } = this.#store;
    const { instance, job } = this.#source;
    while (!(await this.#take(owner)))
      if (!(await this.#pause()))
        throw new RunningElsewhereError(
          `${job} is running, or is being replayed, with these parameters. Try again when that has ended`,
        );
    const [open, counter] = [`${letterKeys.rounds(instance)}open`, `${keys.work(instance)}replays`];
    let round = (await getValue<number>(state, counter)) ?? 0;
    const finish = async (found: LetterFlow, waves?: Waves): Promise<void> => {
      const label = `replay-${hash('sha256', instance).slice(0, 6)}-${round}`;
      const plan = supplementOf(found.flow, await loadCheckpoints(state, instance), this.#source, label);
      const run = (nextWave?: Host['nextWave']): Promise<void> => this.#runFlow(record, owner, found, plan, nextWave);
      await (waves ? waves.feed(run) : run());
      // With no gaps in the numbers, a restored store's next round meets what the first that it has forgotten wrote.
      if (!(await hasUsedLabel(this.#store, found.unit, found.flow, plan))) round--;
      await lanes.commit(owner, {
        changes: [
          [open, undefined],
          [counter, encode(round)],
        ],
      });
      if (showsLabel(plan) && !this.supplements.includes(label)) this.supplements.push(label);
    };

    if (await getValue(state, open)) {
      for (const ids of this.#ids.lists(WAVE))
        for await (const letter of listDeadLetters(this.#store, { job, ids, status: 'replaying' }))
          this.#isFirstMet(letter);
      await finish(await this.#find(record));
    }
    if (this.#ids.size === this.requested.size) return;
    const found = await this.#find(record);
    await refuseClosedSinks(this.#store, this.#source, found.flow);
    const seals = found.flow.lanes.flatMap(({ stages }) =>
      stages.flatMap(({ id, component: { latecomers } }): Change[] =>
        latecomers?.seal ? [[keys.stage(instance, id) + latecomers.seal, undefined]] : [],
      ),
    );
    await lanes.commit(owner, { changes: [[open, encode(this.#source)], [counter, encode(++round)], ...seals] });
    await this.#waves.storeNext();
    await finish(found, this.#waves).catch(async (error: unknown) => {
      // The round stays open, so that the next replay meets the same refusal before it takes a letter.
      if (kindOf(error) === 'refused')
        await withdrawRequests(
          this.#store,
          owner,
          this.#source,
          this.requested,
          this.#settings.force,
          messageOf(error),
        );
      throw error;
    });
  }

  #find(record: ExecutionRecord): Promise<LetterFlow> {
    if (record.folder !== undefined) this.#settings.enter?.(record.folder);
    return letterFlowOf(this.#store, this.#source, record, this.#settings);
  }

  async #request(ids: string[]): Promise<void> {
    await changeLetters(this.#store, this.#source.job, ids, (letters) => {
      const changes = letters.flatMap((letter) =>
        this.#isFirstMet(letter) && letter.status === 'dead' ? requestChanges(letter, this.#settings.force) : [],
      );
      return changes.length > 0 ? [...changes, this.entry.change()] : [];
    });
  }

  #isFirstMet(letter: DeadLetter): boolean {
    if (!this.requested.add(letter.id)) return false;
    this.entry.add(letter);
    return true;
  }

  /** False if it has waited for as long as it may. */
  async #pause(): Promise<boolean> {
    if (Date.now() >= this.#giveUpAt) return false;
    await sleep(systemClock, LOOK_EVERY, this.#stopper.stopping);
    return true;
  }

  #take(owner: Lease): Promise<boolean> {
    return owner
      .take(() => {}, this.#stopper.stopping)
      .then(
        () => true,
        (error: unknown) => (kindOf(error) === 'elsewhere' ? false : Promise.reject(error)),
      );
  }

  async #runFlow(
    record: ExecutionRecord,
    owner: Lease,
    { unit, locks, job: { outageLimit, lockWait } }: LetterFlow,
    flow: FlowPlan,
    nextWave: Host['nextWave'],
  ): Promise<void> {
    const { job, step, partition } = this.#source;
    const { clock, results = resultsToOpen(this.#store, record.results) } = this.#settings;
    const { stopping, signal } = this.#stopper;
    const log = this.#settings.log.child({ job, step, partition, replay: true });
    const store = await storeFor(this.#store, { results });
    const shared = sharedOn(store, { clock, outageLimit });
    const outages = new Outages(outageLimit, clock, log);
    const shownAs = { execution: record.id, step, partition };
    const host = {
      job,
      shownAs,
      store,
      shared,
      owner,
      outages,
      log,
      clock,
      drain: true,
      ...(nextWave && { nextWave }),
      grace: DEFAULT_GRACE,
      stopping,
      signal,
    };
    const locking = {
      held: new Set<string>(),
      wait: lockWait,
      onWait: async () => {},
      onLost: () => this.#stopper.stop(0),
    };
    try {
      await withLocks(host, locks, locking, () => runFlow(host, unit, flow));
    } finally {
      await shared.end();
      await store.close();
    }
  }
}
