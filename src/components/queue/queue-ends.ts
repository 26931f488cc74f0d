import { systemClock } from '../../core/clock.ts';
import type { StageContext, StageState } from '../../core/component.ts';
import type { State } from '../../core/store.ts';
import { QueueLink } from './queue-link.ts';

/** Looks at the store slow down from the one to the other while a queue is quiet. */
const LOOK_EVERY = { busy: 10, idle: 500 };

type Side = 'feeding' | 'taking';

export interface OpenEnd {
  link: QueueLink;
  close: () => void;
}

/** By store, and by the queue's name in it. */
const meetings = new WeakMap<State, Map<string, Meeting>>();

/** Gives the lanes at both ends of a queue their link. */
export class QueueEnds {
  readonly capacity: number;
  readonly shards: number;
  #link = new QueueLink();

  constructor(capacity: number, shards: number = 1) {
    this.capacity = capacity;
    this.shards = shards;
  }

  get link(): QueueLink {
    return this.#link;
  }

  /** The lanes of a spread flow are each built on their own, so those in one process find each other by name. */
  open({ spread, shared, feeders }: StageContext, side: Side): OpenEnd {
    if (!spread) return { link: this.#link, close() {} };
    const here = meetings.get(shared.state) ?? new Map<string, Meeting>();
    const meeting = here.get(spread.name) ?? new Meeting(spread.committed, this.shards, () => here.delete(spread.name));
    meetings.set(shared.state, here.set(spread.name, meeting));
    this.#link = meeting.link;
    return { link: meeting.link, close: meeting.attend(side, feeders) };
  }
}

/** The ends of one queue that run in this process. One look at the store tells them all what the others have committed. */
class Meeting {
  readonly link = new QueueLink();
  readonly #committed: StageState;
  readonly #shards: number;
  readonly #onOver: () => void;
  readonly #present = { feeding: 0, taking: 0 };
  /** How many lanes feed the queue. Only those that take from it know. */
  #feeders = Infinity;
  #movedAt = performance.now();
  #cancel: (() => void) | undefined;

  constructor(committed: StageState, shards: number, onOver: () => void) {
    this.#committed = committed;
    this.#shards = shards;
    this.#onOver = onOver;
    this.link.changed.subscribe(() => (this.#movedAt = performance.now()));
    this.#lookLater();
  }

  /** Until the returned function is called. */
  attend(side: Side, feeders: number): () => void {
    this.#present[side]++;
    if (side === 'taking') this.#feeders = feeders;
    return () => {
      this.#present[side]--;
      if (!this.#isOver) return;
      this.#cancel?.();
      this.#onOver();
    };
  }

  get #isOver(): boolean {
    return this.#present.feeding + this.#present.taking === 0;
  }

  #lookLater(): void {
    const wait = Math.min(LOOK_EVERY.idle, LOOK_EVERY.busy + (performance.now() - this.#movedAt) / 10);
    this.#cancel = systemClock.setTimer(wait, () => void this.#look());
  }

  async #look(): Promise<void> {
    const { feeding, taking } = this.#present;
    const hasMessages = this.link.depth > 0;
    const wanted = {
      tails: feeding < this.#feeders && (taking > 0 || hasMessages),
      heads: taking < this.#shards && hasMessages,
    };
    // A store that is down is reported by the commits that need it.
    const hasMoved = await this.link.read(this.#committed, wanted).catch(() => false);
    if (hasMoved) this.link.changed.next();
    if (!this.#isOver) this.#lookLater();
  }
}
