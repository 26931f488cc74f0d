import type { Logger } from 'pino';
import type { ShardEnd, ShardRun } from '../jobs/shard-run.ts';
import { type Agenda, type Lane, type Run, versionIn } from './agenda.ts';
import type { Built, Entry } from './entry.ts';
import { postNotice } from './notices.ts';
import { reviewClaim, settleShard } from './turns.ts';

export interface ShardKeeperSettings {
  replica: string;
  log: Logger;
  startShard(entry: Entry, run: Run, name: string): ShardRun;
  onShardEnd(): void;
}

/** A shard that the board gives this worker. */
export interface OwnShard {
  entry: Entry;
  run: Run;
  name: string;
  lane: Lane;
  isHalted: boolean;
}

interface Underway extends Pick<ShardRun, 'stop' | 'finished'> {
  wasHalted?: true;
  end?: ShardEnd;
}

/** Runs the queue shards that the board says this worker has. As with a run, a shard's own lease keeps it to one process. */
export class ShardKeeper {
  readonly #settings: ShardKeeperSettings;
  /** By claim, until the board has their ends. */
  readonly #underway = new Map<string, Underway>();

  constructor(settings: ShardKeeperSettings) {
    this.#settings = settings;
  }

  get isIdle(): boolean {
    return this.#underway.size === 0;
  }

  /** An edit of the board: lists a run's shards if this worker has its version, and frees those that have ended. */
  review(
    agenda: Agenda,
    entry: Entry,
    run: Run,
    built: Built | undefined,
    gone: ReadonlySet<string>,
    now: number,
  ): void {
    const version = versionIn(run);
    if (run.shards?.version !== version) run.shards = undefined;
    if (built && built.version === version && built.shards.length > 0)
      run.shards ??= { version, lanes: Object.fromEntries(built.shards.map((name) => [name, {}])) };
    for (const lane of Object.values(run.shards?.lanes ?? {})) {
      const underway = lane.claim && this.#underway.get(lane.claim.id);
      if (underway?.end) {
        const { status, error } = underway.end;
        // One that has stopped unasked would do so again at once.
        const end =
          status === 'stopped' && !underway.wasHalted ? { status: 'running-elsewhere' as const } : underway.end;
        if (settleShard(lane, end, now))
          postNotice(agenda, entry.notify, { event: 'failure', job: entry.job.name, error }, now);
      } else if (lane.claim?.replica === this.#settings.replica && !underway) lane.claim = undefined;
      else reviewClaim(lane, gone, now, true);
    }
  }

  follow(own: readonly OwnShard[]): void {
    const claims = new Map(own.map((shard) => [shard.lane.claim!.id, shard]));
    for (const [id, shard] of claims) if (!this.#underway.has(id) && !shard.isHalted) this.#start(id, shard);
    for (const [id, underway] of this.#underway)
      if (underway.end && !claims.has(id)) this.#underway.delete(id);
      else if (claims.get(id)?.isHalted ?? true) underway.stop();
  }

  /** Resolves when all have ended. */
  async stop(): Promise<void> {
    const all = [...this.#underway.values()];
    for (const shard of all) shard.stop();
    await Promise.all(all.map(({ finished }) => finished));
  }

  #start(claim: string, { entry, run, name, lane }: OwnShard): void {
    const { log } = this.#settings;
    const shard = this.#settings.startShard(entry, run, name);
    const underway: Underway = {
      finished: shard.finished,
      stop() {
        underway.wasHalted = true;
        shard.stop();
      },
    };
    this.#underway.set(claim, underway);
    void shard.finished.then((end) => {
      underway.end = end;
      const fields = { job: entry.job.name, shard: name };
      // It is refused until the flow's main lane has stored this version's shape, which takes a moment.
      const isTrouble = end.status === 'failed' || (end.status === 'refused' && (lane.failures ?? 0) >= 2);
      if (isTrouble) log.error({ ...fields, stack: end.error?.stack }, `shard ${name}: ${end.error?.message}`);
      else log.debug(fields, end.error?.message ?? end.status);
      this.#settings.onShardEnd();
    });
  }
}
