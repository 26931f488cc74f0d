import { setImmediate as endOfTurn } from 'node:timers/promises';

interface Waiting<Work, Result> {
  work: Work;
  resolve: (result: Result) => void;
  reject: (error: unknown) => void;
}

/** A place where transactions cost the event loop less, but take longer. */
export interface Elsewhere<Work, Result> {
  readonly isReady: boolean;
  /** False if sending it there would cost as much as doing it here. */
  suits(work: Work): boolean;
  /** Resolves with undefined if it has done none of the works, and rejects if nobody knows. */
  transact(works: Work[]): Promise<Result[] | undefined>;
}

/** With this many writes a turn on average, those who write have other work to do while one of them waits. */
const CROWD = 3;

/** How much the latest turn counts in that average. */
const WEIGHT = 1 / 32;

/**
 * The first write in a turn of the event loop is made at once. Those that follow it share one transaction at the turn's
 * end, which writes the pages that they have in common once. While turns are crowded with small ones, all of their writes are made
 * elsewhere. Either way there is one transaction at a time, and they are in the order of their writes.
 */
export class SharedTransactions<Work, Result> {
  readonly #transact: (works: Work[]) => Result[];
  readonly #elsewhere: Elsewhere<Work, Result> | undefined;
  #waiting: Waiting<Work, Result>[] = [];
  /** Set from a write until a turn has ended with none left. */
  #draining: Promise<void> | undefined;
  #writesPerTurn = 0;

  /** `transact` must do all of its works or none. */
  constructor(transact: (works: Work[]) => Result[], elsewhere?: Elsewhere<Work, Result>) {
    this.#transact = transact;
    this.#elsewhere = elsewhere;
  }

  write(work: Work): Result | Promise<Result> {
    if (this.#elsewhere && !this.#elsewhere.suits(work)) this.#writesPerTurn = 0;
    const isAtOnce = !this.#draining && !this.#goesElsewhere;
    this.#draining ??= this.#drain(Number(isAtOnce));
    if (isAtOnce) return this.#transact([work])[0]!;
    return new Promise((resolve, reject) => this.#waiting.push({ work, resolve, reject }));
  }

  /** Resolves when no write is waiting. */
  async drained(): Promise<void> {
    await this.#draining;
  }

  get #goesElsewhere(): boolean {
    return this.#writesPerTurn >= CROWD && this.#elsewhere?.isReady === true;
  }

  async #drain(madeAtOnce: number): Promise<void> {
    await endOfTurn();
    this.#count(madeAtOnce + this.#waiting.length);
    while (this.#waiting.length > 0 && this.#goesElsewhere) {
      await this.#settleElsewhere(this.#waiting.splice(0));
      // Those that have come meanwhile go at once, so that both places are at work.
      if (this.#waiting.length === 0) await endOfTurn();
      if (this.#waiting.length > 0) this.#count(this.#waiting.length);
    }
    this.#draining = undefined;
    if (this.#waiting.length > 0) this.#settle(this.#waiting.splice(0));
  }

  #count(writes: number): void {
    this.#writesPerTurn += (writes - this.#writesPerTurn) * WEIGHT;
  }

  #settle(group: Waiting<Work, Result>[]): void {
    try {
      resolveAll(group, this.#transact(group.map(({ work }) => work)));
    } catch (error) {
      // One that has lost its lease must not take the others with it.
      if (group.length > 1) for (const alone of group) this.#settle([alone]);
      else group[0]!.reject(error);
    }
  }

  async #settleElsewhere(group: Waiting<Work, Result>[]): Promise<void> {
    try {
      const results = await this.#elsewhere!.transact(group.map(({ work }) => work));
      // Trying again here finds out which has failed, and why.
      if (results) resolveAll(group, results);
      else this.#settle(group);
    } catch (error) {
      for (const { reject } of group) reject(error);
    }
  }
}

function resolveAll<Result>(group: Pick<Waiting<unknown, Result>, 'resolve'>[], results: Result[]): void {
  for (const [index, result] of results.entries()) group[index]!.resolve(result);
}
