// Only an execution numbers its log's lines. Other processes that work for it post theirs, and it collects them.
import { randomBytes } from 'node:crypto';
import type { Logger } from 'pino';
import { abortable } from '../../core/clock.ts';
import type { ErrorReport } from '../../core/fault.ts';
import { keys, sortable } from '../../core/keyspace.ts';
import type { Store } from '../../core/store.ts';
import type { Change } from '../../engine/delivery.ts';
import { describeProcess, thisProcess } from '../../engine/holder.ts';
import { Lease } from '../../engine/lease.ts';
import { LOG_LIMITS, shortened, type StoredLine } from './log-book.ts';
import { tapped } from './log-tap.ts';

/** How long a line waits for others to share its commit. */
const POST_AFTER = 1000;

/** How long the last lines may keep a lane from its next owner. */
const LAST_POST_WITHIN = 1000;

/** Whose log gets the lines now. They wait while there is none. */
type FindExecution = () => Promise<string | undefined>;

/** Stores what a shard, or a process's share of a step's partitions, logs. */
export class LogPost {
  readonly log: Logger;
  readonly #store: Store;
  readonly #findExecution: FindExecution;
  readonly #name = randomBytes(6).toString('hex');
  /** By number, the latest lines that the store doesn't have. */
  readonly #waiting = new Map<number, string>();
  /** The keys of the latest that it has. Older ones are removed, in case no execution is there to collect them. */
  #posted: string[] = [];
  #last = 0;
  #timer: NodeJS.Timeout | undefined;
  #posting: Promise<void> | undefined;
  #isClosed = false;

  constructor(store: Store, log: Logger, job: string, findExecution: FindExecution) {
    this.#findExecution = findExecution;
    this.#store = store;
    this.log = tapped(log, job, (line) => this.#add(line));
  }

  /** Only stores it: whoever has started the work prints it. */
  noteError({ message, stack }: ErrorReport, place: Pick<StoredLine, 'step' | 'partition' | 'fields'>): void {
    this.#add({ time: Date.now(), level: 'error', message, ...place, fields: { ...place.fields, stack } });
  }

  /** Never rejects. */
  async close(): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    const last = Promise.resolve(this.#posting).then(() => this.#post());
    await abortable(last, AbortSignal.timeout(LAST_POST_WITHIN)).catch(() => {});
  }

  #add({ fields: { execution: _execution, ...fields } = {}, ...line }: StoredLine): void {
    const worker = describeProcess(thisProcess());
    this.#waiting.set(++this.#last, shortened({ ...line, fields: { worker, ...fields } }));
    this.#waiting.delete(this.#last - LOG_LIMITS.part);
    this.#postSoon();
  }

  #postSoon(): void {
    if (this.#isClosed || this.#timer || this.#waiting.size === 0) return;
    this.#timer = setTimeout(() => {
      // A store that is down is reported by the commits of the work. The lines wait for the next try.
      this.#posting = this.#post()
        .catch(() => {})
        .then(() => {
          this.#timer = undefined;
          this.#postSoon();
        });
    }, POST_AFTER).unref();
  }

  /** Under a lease of its own, since lines are most wanted from a lane that has failed or lost its lease. */
  async #post(): Promise<void> {
    const execution = this.#waiting.size > 0 ? await this.#findExecution() : undefined;
    if (execution === undefined) return;
    const { lanes, records } = this.#store;
    const prefix = `${keys.postedLogs(execution)}${sortable(records.now())}/${this.#name}/`;
    const lines = [...this.#waiting];
    const added = lines.map(([number, line]): Change => [prefix + sortable(number), line]);
    const posted = [...this.#posted, ...added.map(([key]) => key)];
    const dropped = posted.splice(0, posted.length - LOG_LIMITS.part).map((key): Change => [key, undefined]);
    const lease = new Lease(lanes, `@log/${this.#name}`, () => {});
    try {
      await lease.take(() => {}, new AbortController().signal);
      await lanes.commit(lease, { changes: [...added, ...dropped] });
      this.#posted = posted;
      for (const [number] of lines) this.#waiting.delete(number);
    } finally {
      await lease.release();
    }
  }
}
