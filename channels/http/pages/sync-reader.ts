import { isDeepStrictEqual } from 'node:util';
import type { Page, Reader, SourceContext } from 'millrace';
import { kindOf, messageOf } from 'millrace/kit';
import type { Reply } from './endpoint.ts';
import { newVersions, type SyncedList } from './new-versions.ts';
import { type Allowance, openWalk } from './open-walk.ts';
import { LoopError, type Place, type Step, type Token, type Walk } from './walk.ts';
import { advance, type Sweep, type Watermark } from './watermark.ts';

interface Pass extends Sweep, Place {
  /** How many complete passes came before it, and were to be confirmed. */
  repeats: number;
  /** Whether an earlier pass may have delivered much of what this one reads. */
  isRereading: boolean;
  /** The earliest time of a version that it has delivered. */
  oldestNew: number | undefined;
  /** Whether its pages go by position, so that a change to the list can move a record past it. */
  mayShift: boolean;
  /** Whether it has asked for a second page. If that was empty, a deletion may have emptied it. */
  hasTurned: boolean;
}

interface OpenPage {
  step: Step;
  /** How many of its records have been looked at. */
  at: number;
  askedAt: number;
}

export interface SyncPosition extends Watermark {
  pass?: Pass | undefined;
}

const POSITION_IN_QUERY =
  /[?&](?:p|pg|[^=&]*(?:page|offset|skip|start|from|cursor)(?:_?(?:at|index|no|num|number))?)(?:%5D|\])?=\d+(?:&|$)/i;
const POSITION_IN_PATH = /^[^?]*\/(?:(?:p|pages?|offset)[-/]?\d+(?:[/.?]|$)|\d+\/?(?:\?|$))/i;

/** A list that still shows overlooked records after this many passes keeps its watermark until the next poll. */
const MOST_PASSES = 4;

/** Sweeps what has changed since the watermark, and is idle after each sweep. After an error, it can be read again. */
export class SyncReader implements Reader<unknown, SyncPosition> {
  readonly #list: SyncedList;
  readonly #allowance: Allowance;
  readonly #context: SourceContext;
  #position: SyncPosition;
  #walk: Walk | undefined;
  #open: OpenPage | undefined;
  /** The `repeats` of the next pass. */
  #repeats = 0;
  #isSwept = false;
  /** A sweep that an earlier run began may have missed much, so another follows at once. */
  #isResumed: boolean;
  /** Since the last new version. */
  #restarts = 0;

  constructor(list: SyncedList, allowance: Allowance, context: SourceContext, position: SyncPosition | undefined) {
    const { start } = list.incremental;
    this.#list = list;
    this.#allowance = allowance;
    this.#context = context;
    this.#position = position ?? positionFrom(start);
    this.#isResumed = (position?.pass?.startedAt ?? Infinity) < list.runStartedAt;
  }

  async read(max: number): Promise<Page<unknown, SyncPosition> | 'idle'> {
    for (;;) {
      if (this.#isSwept) {
        const state = this.#list.seen.forget(this.#position.floor ?? -Infinity);
        if (state.length > 0) return { values: [], position: this.#position, state };
        this.#isSwept = false;
        if (!this.#isResumed) return 'idle';
        this.#isResumed = false;
      }
      const before = this.#position;
      try {
        const page = this.#take((this.#open ??= await this.#fetch()), max);
        if (page.state!.length > 0 || !isDeepStrictEqual(before, page.position)) return page;
      } catch (error) {
        this.close();
        this.#restartAfter(error);
      }
    }
  }

  close(): void {
    this.#walk?.close();
    this.#list.seen.release();
    this.#walk = this.#open = undefined;
  }

  async #fetch(): Promise<OpenPage> {
    const { endpoint, incremental, seen } = this.#list;
    const { floor, pass } = this.#position;
    const askedAt = Date.now();
    if (!this.#walk) {
      if (pass?.isRereading ?? true) await seen.recall();
      const since = floor === undefined ? undefined : new Date(Math.max(0, floor));
      const changed = since ? endpoint.where([incremental.slot, incremental.format(since)]) : endpoint;
      this.#walk = openWalk(changed, this.#allowance, pass);
    }
    return { step: await this.#walk.next(), at: 0, askedAt };
  }

  #take(open: OpenPage, max: number): Page<unknown, SyncPosition> {
    const { step, at, askedAt } = open;
    const { floor, reached, pass: before } = this.#position;
    const providerTime = providerTimeOf(step.reply, askedAt);
    const records = step.items.slice(at, (open.at += max));
    const { newest, oldestNew, ...found } = newVersions(records, this.#list, {
      floor: floor ?? -Infinity,
      providerTime,
    });
    const isPageDone = open.at >= step.items.length;
    if (isPageDone) this.#open = undefined;
    if (found.values.length > 0) this.#restarts = 0;
    const isLater = step.token !== undefined && step.token !== this.#firstNumber;
    const pass: Pass = {
      startedAt: askedAt,
      providerTime,
      repeats: this.#repeats,
      isRereading: this.#list.seen.isRecalling,
      ...before,
      token: isPageDone ? step.next : step.token,
      newest: finite(Math.max(newest, before?.newest ?? -Infinity)),
      oldestNew: finite(Math.min(oldestNew, before?.oldestNew ?? Infinity)),
      largest: step.largest,
      hasTurned: isLater || before?.hasTurned === true,
      isLong: (isLater && step.items.length > 0) || before?.isLong === true,
      mayShift: this.#isPositional(step.token) || before?.mayShift === true,
    };
    this.#position = pass.token === null ? this.#finish(pass) : { floor, reached, pass };
    const bytes = (step.reply.bytes * found.values.length) / (step.reply.items.length || 1);
    return { ...found, position: this.#position, state: this.#list.seen.save(), bytes };
  }

  /**
   * When a record leaves an early page, all behind it move up, and one crosses into a page that has been read. Nothing
   * shows that, so the floor only rises over records that a second pass has found nothing to add to.
   */
  #finish(pass: Pass): SyncPosition {
    this.close();
    const { floor, reached } = this.#position;
    const { lookBack, confirm = pass.mayShift } = this.#list.incremental;
    const next = advance({ floor, reached }, pass, lookBack, Date.now());
    const isDoubtful =
      confirm &&
      pass.hasTurned &&
      next.floor !== floor &&
      pass.oldestNew !== undefined &&
      (pass.repeats === 0 || pass.oldestNew <= next.floor!);
    this.#isSwept = !isDoubtful || pass.repeats + 1 >= MOST_PASSES;
    this.#repeats = this.#isSwept ? 0 : pass.repeats + 1;
    this.#restarts = 0;
    return isDoubtful ? { floor, reached } : next;
  }

  /** Providers have no one way to say that a token has expired, so any refusal of one starts the sweep again. */
  #restartAfter(error: unknown): void {
    const { floor, reached, pass } = this.#position;
    const mayHaveExpired =
      pass?.token !== undefined &&
      this.#firstNumber === undefined &&
      kindOf(error) === 'record' &&
      !(error instanceof LoopError);
    if (!mayHaveExpired) throw error;
    if (++this.#restarts > 2) {
      this.#restarts = 0;
      throw error;
    }
    this.#context.log.warn(`the sweep starts again, as its page token may have expired: ${messageOf(error)}`);
    this.#position = { floor, reached };
  }

  get #firstNumber(): number | undefined {
    const rule = this.#list.endpoint.settings.paginate;
    return 'first' in rule ? rule.first : undefined;
  }

  #isPositional(token: Token): boolean {
    if (this.#firstNumber !== undefined || typeof token === 'number') return true;
    return typeof token === 'string' && [/^\d+$/, POSITION_IN_QUERY, POSITION_IN_PATH].some((form) => form.test(token));
  }
}

/** Where a sync stands that is to deliver all that has changed at that time or later. */
export function positionFrom(time: number | undefined): SyncPosition {
  return { floor: time === undefined ? undefined : time - 1, reached: undefined };
}

function providerTimeOf({ headers }: Reply, fallback: number): number {
  return Date.parse(String(headers.date)) || fallback;
}

function finite(time: number): number | undefined {
  return Number.isFinite(time) ? time : undefined;
}
