import type { Logger } from 'pino';
import { sleep, systemClock } from '../core/clock.ts';
import { kindOf } from '../core/errors.ts';
import { reportOf } from '../core/fault.ts';
import type { Store } from '../core/store.ts';
import { isStillRunning } from '../jobs/inspect.ts';
import type { Share } from '../jobs/partitions/share.ts';
import { type PlannedPartition, unitOfPartition } from '../jobs/partitions/stored-plan.ts';
import type { Offer } from '../jobs/plan/placement.ts';
import { Stopper } from '../jobs/stopper.ts';
import type { Agendas } from './agenda.ts';
import type { Board } from './board.ts';
import type { Entry } from './entry.ts';

/** When others have all that are left, it looks again after this time, and this much more for each of those. */
const REST = { least: 1000, each: 20 };

export interface HelperSettings {
  store: Store;
  board: Board;
  replica: string;
  entries: ReadonlyMap<string, Entry>;
  labels: readonly string[];
  /** How many steps it helps with at once. */
  concurrency: number;
  grace: number;
  log: Logger;
}

interface Help {
  offer: Offer;
  stopper: Stopper;
  ended: Promise<void>;
  isOver: boolean;
  refusal?: string;
}

/**
 * Takes partitions of the steps that other workers offer on the board. Only their leases say who has which. It reports
 * nothing: the job's execution finds them done in the store, and runs one again that has failed here.
 */
export class Helper {
  readonly #settings: HelperSettings;
  /** By execution and step, for as long as they are offered. */
  readonly #helps = new Map<string, Help>();
  #isDraining = false;

  constructor(settings: HelperSettings) {
    this.#settings = settings;
  }

  /** By job, why it doesn't help. */
  refusals(): [job: string, reason: string][] {
    return [...this.#helps.values()].flatMap(({ offer, refusal }) => (refusal ? [[offer.job, refusal]] : []));
  }

  follow(agendas: Agendas): void {
    const { replica, entries, labels, concurrency, grace } = this.#settings;
    const offers = new Map<string, Offer>();
    for (const { runs, isPaused } of agendas.values())
      for (const { claim } of isPaused ? [] : runs)
        for (const offer of (claim?.replica !== replica && claim?.offers) || [])
          offers.set(`${offer.execution}/${offer.step}`, offer);
    let busy = 0;
    for (const [key, help] of this.#helps) {
      if (!help.isOver) busy++;
      if (offers.has(key)) continue;
      if (help.isOver) this.#helps.delete(key);
      else help.stopper.stop(grace);
    }
    for (const [key, offer] of this.#isDraining ? [] : offers) {
      const entry = entries.get(offer.job);
      const isFit = entry && !entry.error && (offer.label === undefined || labels.includes(offer.label));
      if (!isFit || this.#helps.has(key) || busy++ >= concurrency) continue;
      const help: Help = { offer, stopper: new Stopper(), isOver: false, ended: Promise.resolve() };
      help.ended = this.#help(entry, help);
      this.#helps.set(key, help);
    }
  }

  /** Resolves when its partitions have committed what they had in flight, and are free. */
  async drain(): Promise<void> {
    this.#isDraining = true;
    const helps = [...this.#helps.values()];
    for (const { stopper } of helps) stopper.stop(this.#settings.grace);
    await Promise.all(helps.map(({ ended }) => ended));
  }

  async #help({ job }: Entry, help: Help): Promise<void> {
    const { store, log, grace } = this.#settings;
    const { offer, stopper } = help;
    const { stopping, signal } = stopper;
    try {
      const { withShare } = await import('../jobs/partitions/share.ts');
      await withShare({ store, job, offer, log, grace, stopping, signal }, (share) => this.#work(share, stopping));
    } catch (error) {
      if (kindOf(error) !== 'interrupted') {
        help.refusal = reportOf(error).message.slice(0, 300);
        log.warn({ job: job.name, execution: offer.execution }, `its partitions are left to others: ${help.refusal}`);
      }
    }
    stopper.dispose();
    help.isOver = true;
  }

  async #work(share: Share, stopping: AbortSignal): Promise<void> {
    let failure: { error: unknown } | undefined;
    for (let undone; (undone = await share.undone()).length > 0;) {
      const line = undone.values();
      const take = async (): Promise<void> => {
        for (const partition of line) {
          if (failure || stopping.aborted) return;
          await this.#take(share, partition, stopping).catch((error: unknown) => {
            // One that was taken over while this worker stalled is in good hands.
            if (kindOf(error) !== 'elsewhere' && kindOf(error) !== 'outage') failure ??= { error };
          });
        }
      };
      await Promise.all(Array.from({ length: share.threads }, take));
      if (failure) throw failure.error;
      await sleep(systemClock, REST.least + REST.each * undone.length, stopping);
    }
  }

  async #take(share: Share, partition: PlannedPartition, stopping: AbortSignal): Promise<void> {
    const { store, board } = this.#settings;
    if (await isStillRunning(store, unitOfPartition(share.unit, partition.index).subject)) return;
    // Reading the board stops it if the offer has been withdrawn.
    await board.change(() => {});
    stopping.throwIfAborted();
    await share.run(partition);
  }
}
