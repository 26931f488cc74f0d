import { setImmediate } from 'node:timers/promises';
import { HELD, type StageState } from '../../../core/component.ts';
import { FatalError } from '../../../core/errors.ts';
import { show } from '../../../core/show.ts';
import { decodeNumber } from '../../../core/key-encoding.ts';
import { Entry } from '../entry.ts';
import type { Merger } from '../merger.ts';
import type { Sizes } from '../sizes.ts';
import type { Combiner } from '../sorted-scan.ts';
import { Spill, type SpillState } from '../spill.ts';
import type { Turn } from '../turn.ts';
import { type Exact, isWithin } from './exact.ts';
import { Pairing } from './pairing.ts';
import { splitMeasures } from './tolerance.ts';

export interface MatchRule {
  readonly tolerances: readonly Exact[];
  readonly pairsDuplicates: boolean;
}

const PROGRESS = `${HELD}match`;

/** Their measures are in memory together, at a few dozen bytes a record. */
const MOST_NEAR = 2_000_000;

/** Reading that many takes seconds, in which the lease must be renewed. */
const RECORDS_AT_A_STRETCH = 20_000;

interface Progress {
  /** Reading entries, or giving out those of `equal` or of `near`. */
  phase: 'read' | 'equal' | 'near';
  next: number;
  /** How many of `equal` are from the right input. They come first. */
  rights: number;
}

interface Saved extends Progress {
  equal: SpillState;
  near: SpillState;
}

/** Matches in two rounds: records that are equal in everything, and then the rest of those that lie near each other. */
export class Matcher implements Combiner {
  readonly #state: StageState;
  readonly #rule: MatchRule;
  /** Entries with one key and the same measures. */
  readonly #equal: Spill;
  /** What the first round left of one key, up to a gap in the first measure that no pair can span. */
  readonly #near: Spill;
  readonly #progress: Progress;
  #pairing: Pairing | undefined;

  private constructor(state: StageState, sizes: Sizes, rule: MatchRule, saved: Saved | undefined) {
    this.#state = state;
    this.#rule = rule;
    this.#equal = new Spill(state, 'equal', sizes, saved?.equal);
    this.#near = new Spill(state, 'near', sizes, saved?.near);
    this.#progress = { phase: saved?.phase ?? 'read', next: saved?.next ?? 0, rights: saved?.rights ?? 0 };
  }

  static async open(state: StageState, sizes: Sizes, rule: MatchRule): Promise<Matcher> {
    return new Matcher(state, sizes, rule, (await state.get<Saved>([PROGRESS]))[0]);
  }

  async fill(lines: Merger, turn: Turn): Promise<boolean> {
    const progress = this.#progress;
    while (!turn.isOver) {
      if (progress.phase === 'equal') await this.#settleEqual(turn);
      else if (progress.phase === 'near') await this.#settleNear(turn);
      else if (this.#read(lines.line === undefined ? undefined : new Entry(lines.line), turn)) {
        const loading = lines.next(turn.ledger);
        if (loading) await loading;
      } else if (progress.phase === 'read') {
        this.#state.delete(turn.ledger, PROGRESS);
        return true;
      }
    }
    const saved: Saved = { ...progress, equal: this.#equal.state, near: this.#near.state };
    this.#state.set(turn.ledger, PROGRESS, saved);
    return false;
  }

  /** Takes the entry, unless what has been gathered must be settled first. */
  #read(entry: Entry | undefined, turn: Turn): boolean {
    const [equal, near] = [this.#equal.last, this.#near.last];
    if (equal) {
      if (equal.key !== entry?.key) this.#progress.phase = 'equal';
    } else if (near && !entry?.hasNull && !(entry && this.#reaches(near, entry))) {
      this.#progress.phase = 'near';
    }
    if (!entry || this.#progress.phase !== 'read') return false;
    turn.spend(entry.line);
    if (entry.hasNull) {
      giveAlone(entry, false, turn);
    } else {
      this.#equal.add(entry, turn.ledger);
      if (entry.side === 'right') this.#progress.rights++;
    }
    return true;
  }

  async #settleEqual(turn: Turn): Promise<void> {
    const equal = this.#equal;
    const { rights } = this.#progress;
    const possible = Math.min(rights, equal.size - rights);
    const isAmbiguous = possible > 0 && equal.size > 2 && !this.#rule.pairsDuplicates;
    const pairs = isAmbiguous ? 0 : possible;
    while (this.#progress.next < equal.size) {
      if (turn.isOver) return;
      const index = this.#progress.next++;
      if (index < pairs) continue;
      const entry = equal.at(index) ?? (await equal.load(index));
      const partner = index - rights;
      turn.spend(entry.line);
      if (partner >= 0 && partner < pairs) givePair(entry, equal.at(partner) ?? (await equal.load(partner)), turn);
      else if (isAmbiguous || this.#rule.tolerances.length === 0) giveAlone(entry, isAmbiguous, turn);
      else this.#keepForLater(entry, turn);
    }
    equal.clear(turn.ledger);
    this.#readOn();
  }

  #keepForLater(entry: Entry, turn: Turn): void {
    if (this.#near.size === MOST_NEAR)
      throw new FatalError(
        `match() has more than ${MOST_NEAR.toLocaleString('en')} records of one key that have no equal and lie within the first tolerance of the next, ` +
          `such as ${show(turn.unpack(entry.line).value)}. Add a field to the key, or name the narrowest tolerance first, and pass --new-instance`,
      );
    this.#near.add(entry, turn.ledger);
  }

  async #settleNear(turn: Turn): Promise<void> {
    const near = this.#near;
    const pairing = near.size > 1 ? (this.#pairing ??= await this.#pairNear()) : undefined;
    while (this.#progress.next < near.size) {
      if (turn.isOver) return;
      const index = this.#progress.next++;
      const entry = near.at(index) ?? (await near.load(index));
      const partner = pairing?.partnerOf(index, entry.side) ?? 'none';
      turn.spend(entry.line);
      if (typeof partner === 'string') giveAlone(entry, partner === 'ambiguous', turn);
      else if (entry.side === 'left') givePair(entry, near.at(partner) ?? (await near.load(partner)), turn);
    }
    near.clear(turn.ledger);
    this.#pairing = undefined;
    this.#readOn();
  }

  async #pairNear(): Promise<Pairing> {
    const pairing = new Pairing(this.#rule.tolerances, this.#near.size);
    for (let index = 0; index < this.#near.size; index++) {
      const entry = this.#near.at(index) ?? (await this.#near.load(index));
      pairing.add(entry.side, splitMeasures(entry.key, this.#rule.tolerances.length).values.map(decodeNumber));
      if ((index + 1) % RECORDS_AT_A_STRETCH === 0) await setImmediate();
    }
    return pairing;
  }

  #readOn(): void {
    this.#progress.phase = 'read';
    this.#progress.next = this.#progress.rights = 0;
  }

  #reaches(earlier: Entry, later: Entry): boolean {
    const { tolerances } = this.#rule;
    const low = splitMeasures(earlier.key, tolerances.length);
    const high = splitMeasures(later.key, tolerances.length);
    return (
      low.key === high.key && isWithin(decodeNumber(low.values[0]!), decodeNumber(high.values[0]!), tolerances[0]!)
    );
  }
}

function givePair(left: Entry, right: Entry, turn: Turn): void {
  const { origin, value } = turn.unpack(left.line);
  turn.create({ status: 'matched', left: value, right: turn.unpack(right.line).value }, origin, 2);
  turn.spend(right.line);
}

function giveAlone({ line, side }: Entry, isAmbiguous: boolean, turn: Turn): void {
  const { origin, value } = turn.unpack(line);
  const outcome =
    side === 'left'
      ? { status: isAmbiguous ? 'ambiguous' : 'leftOnly', left: value, right: null }
      : { status: isAmbiguous ? 'ambiguous' : 'rightOnly', left: null, right: value };
  turn.create(outcome, origin, 1);
}
