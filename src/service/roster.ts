import type { Records } from '../core/store.ts';
import type { Presence } from '../jobs/schedule/presence.ts';
import { Board } from './board.ts';

/** What a worker says of itself. */
export interface Member {
  labels: readonly string[];
  /** By the store's clock. */
  joinedAt: number;
  isDraining?: true | undefined;
  /** By job, why it leaves that to others. */
  misfits?: Record<string, string> | undefined;
}

/** Each worker watches this many of those that follow it in the list, so the cost grows only as the fleet does. */
const WATCHED = 2;

export function rosterBoard(records: Records): Board<Member> {
  return new Board(records, 'service/workers');
}

/** The workers on a store. Whoever finds one gone strikes it off, and one that had only stalled signs in again. */
export class Roster {
  readonly #board: Board<Member>;
  readonly #presence: Presence;
  readonly #now: () => number;
  #joinedAt: number | undefined;

  constructor(records: Records, presence: Presence) {
    this.#board = rosterBoard(records);
    this.#presence = presence;
    this.#now = () => records.now();
  }

  /** Those that take work, as last read. This one counts itself. */
  get takers(): Set<string> {
    const others = [...this.#board.current].flatMap(([id, { isDraining }]) => (isDraining ? [] : id));
    return new Set([this.#presence.id, ...others]);
  }

  /** Whether each other worker has said that it leaves the job to others. */
  isLeftByOthers(job: string): boolean {
    return [...this.#board.current].every(
      ([id, { isDraining, misfits = {} }]) => id === this.#presence.id || isDraining || Object.hasOwn(misfits, job),
    );
  }

  async signIn(self: Omit<Member, 'joinedAt'>): Promise<void> {
    if (this.#joinedAt === undefined) await this.#board.change(() => {});
    const joinedAt = (this.#joinedAt ??= this.#now());
    const gone = await this.#goneNeighbours();
    await this.#board.change((members) => {
      for (const id of gone) members.delete(id);
      members.set(this.#presence.id, { ...self, joinedAt });
    });
  }

  /** Those on the list are taken to be alive. */
  goneAmong(ids: Iterable<string>): Promise<Set<string>> {
    return this.#presence.goneAmong([...ids].filter((id) => !this.#board.current.has(id)));
  }

  async #goneNeighbours(): Promise<string[]> {
    const ids = [...this.#board.current.keys()];
    const own = ids.indexOf(this.#presence.id);
    const ring = [...ids.slice(own + 1), ...ids.slice(0, Math.max(0, own))];
    const gone: string[] = [];
    for (let wanted = WATCHED; wanted > 0 && ring.length > 0;) {
      const found = await this.#presence.goneAmong(ring.splice(0, wanted));
      gone.push(...found);
      wanted = found.size;
    }
    return gone;
  }
}
