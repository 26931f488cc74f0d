import type { Batch, Chunk, Ledger } from '../../core/chunk.ts';
import { sleep } from '../../core/clock.ts';
import { decode, encode } from '../../core/codec.ts';
import { kindOf } from '../../core/errors.ts';
import type { Fault } from '../../core/fault.ts';
import { after, withPrefix } from '../../core/keyspace.ts';
import { isPolling, type LanePlan } from '../../core/plan.ts';
import { StageOutput } from '../../core/stage-output.ts';
import { type DeadLetter, letterChange, letterKeys } from '../dead-letter.ts';
import { placeOf } from '../places.ts';
import type { RunContext } from '../run-context.ts';
import { findEntrance, laneFor, whyRefused } from './entrances.ts';
import type { ReplayRequest } from './request.ts';
import { watchRequests } from './watch.ts';

const MOST_REQUESTS = 1000;
const TURN_WAIT = 50;

/** A chunk that took fewer milliseconds than this is followed by one of twice its size, and any other by one of half. */
const QUICK = 500;

interface Taken {
  key: string;
  request: ReplayRequest;
  refusal: string | undefined;
  letter?: DeadLetter | undefined;
  /** What the source has made of a record. */
  parsed?: { value: unknown } | { error: unknown };
}

/**
 * Brings the letters that are to be replayed into a lane. The chunk that takes a request also deletes it, so it takes
 * effect once. The store is read only while no such chunk is in flight, so no request is read twice.
 */
export class ReplayFeed {
  readonly #run: RunContext;
  readonly #lane: LanePlan;
  readonly #onNews: () => void;
  readonly #unwatch: (() => void) | undefined;
  #state: 'settled' | 'due' | 'reading' | 'ready' | 'in flight';
  /** Where this pass over the requests has got to. Those of other lanes are passed over. */
  #cursor: string | undefined;
  /** Set if this pass has met a request of which another shard must take its parts first. */
  #awaitsTurn = false;
  /** Asked for as this pass began, so that no wave comes unseen between the pass and the end of the lane. */
  #nextWave: Promise<void> | undefined;
  #taken: Taken[] = [];
  #size = 8;
  #failure: { error: unknown } | undefined;

  constructor(run: RunContext, lane: LanePlan, onNews: () => void) {
    // A lane in another process may have made them.
    const hasLetters = (): boolean =>
      run.share !== undefined || [...run.checkpoints.values()].some(({ deadLetters }) => deadLetters > 0);
    const notify = (): void => {
      if (this.#state !== 'settled') return;
      this.#state = 'due';
      onNews();
    };
    const isLive = isPolling(run.plan);
    this.#run = run;
    this.#lane = lane;
    this.#onNews = onNews;
    // A lane that has ended must take no more, as those behind it have ended too.
    const mayHaveAny =
      !run.finishLine.endingOf(lane) && (run.plan.supplement !== undefined || (isLive && hasLetters()));
    this.#state = mayHaveAny ? 'due' : 'settled';
    this.#unwatch = isLive && !run.drain ? watchRequests(run.store.state, { hasLetters, notify }) : undefined;
  }

  /** Whether the lane has taken all that there was, and so may end. */
  get isSettled(): boolean {
    return this.#state === 'settled';
  }

  /** Works towards a chunk, and says whether there is one. */
  advance(): boolean {
    if (this.#failure) throw this.#failure.error;
    if (this.#state === 'due') {
      this.#state = 'reading';
      this.#read(this.#size)
        .catch((error: unknown) => void (this.#failure = { error }))
        .then(this.#onNews, () => {});
    }
    return this.#state === 'ready';
  }

  take(ledger: Ledger): Chunk {
    const replay = (ledger.replay = {
      letters: [] as DeadLetter[],
      entering: new Map<string, Batch>(),
      leaving: new Map<string, Batch>(),
    });
    const chunk: Chunk = { values: [], origins: [], ledger };
    const { suspects, plan } = this.#run;
    const taken = this.#taken.splice(0);
    // A letter of which another lane may have taken a part can't be turned down any more.
    const isWhole = ({ all, faults }: ReplayRequest): boolean =>
      this.#lane.shard
        ? all.length === 1 && faults.length === 1 && !all[0]!.isAwaited
        : all.every((each) => findEntrance(plan, each)?.lane === this.#lane);
    suspects.noteInFlight(
      this.#lane.name,
      taken.filter(({ refusal, request }) => refusal === undefined && isWhole(request)).map(({ key }) => key),
    );
    for (const { key, request, refusal, letter, parsed } of taken) {
      ledger.changes.set(key, undefined);
      if (refusal !== undefined) {
        if (letter) ledger.changes.set(...letterChange({ ...letter, status: 'dead', notReplayed: refusal }));
        continue;
      }
      if (letter) replay.letters.push(letter);
      const { stage, as } = request.entrance;
      // The parts of a group may belong to several shards, each of which leaves the rest to the next.
      const rest = request.faults.filter((fault) => laneFor(plan, request.entrance, fault) !== this.#lane);
      if (rest.length > 0) ledger.changes.set(key, encode({ ...request, faults: rest, isLast: false }));
      const left = new Set(rest);
      for (const fault of request.faults.filter((each) => !left.has(each))) {
        if (stage === this.#lane.input?.id) this.#addRecord(chunk, fault, parsed ?? { value: fault.message });
        else add(as === 'parsed' ? replay.leaving : replay.entering, fault);
      }
    }
    this.#state = 'in flight';
    const startedAt = performance.now();
    ledger.onCommit.push(() => {
      this.#size =
        performance.now() - startedAt < QUICK ? Math.min(MOST_REQUESTS, taken.length * 2) : Math.ceil(taken.length / 2);
      this.#state = 'due';
      suspects.noteInFlight(this.#lane.name, []);
      for (const { key } of taken) suspects.clear(key);
    });
    return chunk;
  }

  close(): void {
    this.#unwatch?.();
  }

  #addRecord({ values, origins, ledger }: Chunk, fault: Fault, parsed: NonNullable<Taken['parsed']>): void {
    const { stage: id, origin, message, raw } = fault;
    const context = { id, isAggregated: () => false, placeOf: () => placeOf(this.#run.plan, origin) };
    const output = new StageOutput(context, ledger);
    output.counts.created++;
    if ('error' in parsed) return output.failToRead({ raw: message, hint: raw?.hint, error: parsed.error }, origin, 0);
    output.counts.out++;
    values.push(parsed.value);
    origins.push(origin);
  }

  async #read(limit: number): Promise<void> {
    const { store, instance, plan, suspects, clock } = this.#run;
    const range = withPrefix(letterKeys.replays(instance));
    const taken: Taken[] = [];
    if (this.#cursor === undefined) this.#nextWave = this.#run.nextWave?.();
    while (taken.length === 0) {
      const entries = await store.state.scan({ ...range, from: this.#cursor ?? range.from }, MOST_REQUESTS);
      if (entries.length === 0) break;
      for (const { key, value } of entries) {
        const request = decode(value) as ReplayRequest;
        // A letter's requests stay in one chunk, so that a group which fails again keeps its id.
        if (taken.length >= limit && request.letter !== taken.at(-1)!.request.letter) break;
        this.#cursor = after(key);
        const turn = request.faults.findIndex((fault) => laneFor(plan, request.entrance, fault) === this.#lane);
        if (turn > 0) this.#awaitsTurn = true;
        if (turn === 0) taken.push({ key, request, refusal: suspects.reasonAgainst(key) ?? whyRefused(plan, request) });
      }
    }
    await this.#complete(taken);
    this.#taken = taken;
    if (taken.length > 0) {
      this.#state = 'ready';
      return;
    }
    if (this.#awaitsTurn) await sleep(clock, TURN_WAIT);
    else await this.#nextWave;
    this.#state = this.#awaitsTurn || this.#nextWave ? 'due' : 'settled';
    this.#awaitsTurn = false;
    this.#cursor = undefined;
  }

  async #complete(taken: Taken[]): Promise<void> {
    const { store, job } = this.#run;
    const last = taken.filter(({ request }) => request.isLast);
    const texts =
      last.length > 0 ? await store.state.get(last.map(({ request }) => letterKeys.letter(job, request.letter))) : [];
    for (const [index, text] of texts.entries()) if (text) last[index]!.letter = decode(text) as DeadLetter;
    for (const each of taken) {
      if (each.refusal !== undefined || each.request.entrance.as !== 'record') continue;
      const [{ message, raw }] = each.request.faults as [Fault];
      try {
        each.parsed = { value: await this.#lane.input!.source.reparse!(message, raw!.hint) };
      } catch (error) {
        if ((kindOf(error) ?? 'record') !== 'record') throw error;
        each.parsed = { error };
      }
    }
  }
}

function add(batches: Map<string, Batch>, { stage, message, origin, group }: Fault): void {
  if (!batches.has(stage)) batches.set(stage, { values: [], origins: [] });
  const { values, origins } = batches.get(stage)!;
  values.push(group ? { ...group, message } : message);
  origins.push(group ? { of: origin, group: group.number, index: group.missing!, note: 'reopen' } : origin);
}
