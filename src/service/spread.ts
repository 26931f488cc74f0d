// The rules by which lanes that never end are shared out. Each worker applies them for itself, in its edit of the board.
import { type Agendas, type Lane, lanesIn } from './agenda.ts';

/** How long a free lane is left to the workers that have fewer, and to those that it suits better. Rounds are a second apart. */
export const PATIENCE = { overShare: 900, lastResort: 3900 };

/** A lane that this worker could run. */
export interface Opening {
  lane: Lane;
  /** How long it has been free to start. Undefined if it isn't. */
  freeFor: number | undefined;
  /** Set if this worker's module is not the one that its state belongs to. */
  isMisfit: boolean;
}

/**
 * Returns the free lanes that this worker takes, and marks those that it asks their owners for. `workers` are all that take
 * work. A lane moves only to a worker that has at least two fewer, so the moving ends.
 */
export function spread(
  agendas: Agendas,
  openings: readonly Opening[],
  me: string,
  workers: ReadonlySet<string>,
): Lane[] {
  const loads = new Map<string, number>();
  const loadOf = (worker: string): number => loads.get(worker) ?? 0;
  const add = (worker: string, count: number): void => void loads.set(worker, loadOf(worker) + count);
  let total = openings.filter(({ lane, freeFor }) => freeFor !== undefined && !lane.wantedBy).length;
  for (const lane of lanesIn(agendas)) {
    if (lane.wantedBy && !workers.has(lane.wantedBy)) lane.wantedBy = undefined;
    const worker = lane.wantedBy ?? lane.claim?.replica;
    if (worker === undefined) continue;
    add(worker, 1);
    total++;
  }
  const share = total / workers.size;

  function patienceFor({ lane, isMisfit }: Opening): number {
    if (workers.size === 1 || lane.wantedBy === me) return 0;
    if (isMisfit || lane.wantedBy) return PATIENCE.lastResort;
    return loadOf(me) >= share || lane.failedOn === me ? PATIENCE.overShare : 0;
  }

  const taken: Lane[] = [];
  for (const opening of openings) {
    if (opening.freeFor === undefined || opening.freeFor < patienceFor(opening)) continue;
    if (opening.lane.wantedBy !== me) add(me, 1);
    taken.push(opening.lane);
  }

  // One that has failed lately may fail only here.
  const movable = new Set(
    openings.flatMap(({ lane, isMisfit }) =>
      lane.claim && workers.has(lane.claim.replica) && !lane.wantedBy && !lane.error && !isMisfit ? lane : [],
    ),
  );
  // Beyond its share it asks for one in a round, since others that have fewer may want them too.
  do {
    let best: Lane | undefined;
    for (const lane of movable) if (!best || loadOf(lane.claim!.replica) >= loadOf(best.claim!.replica)) best = lane;
    if (!best || loadOf(best.claim!.replica) < loadOf(me) + 2) break;
    movable.delete(best);
    best.wantedBy = me;
    add(best.claim!.replica, -1);
    add(me, 1);
  } while (loadOf(me) + 1 <= share);
  return taken;
}

/** Times how long lanes stay free, by this worker's steady clock. */
export class Vacancies {
  #before = new Map<string, number>();
  #now = new Map<string, number>();

  /** Call it before each look at the board. What was not free at the last one starts anew. */
  look(): void {
    [this.#before, this.#now] = [this.#now, new Map()];
  }

  freeFor(key: string): number {
    const now = performance.now();
    const since = this.#before.get(key) ?? now;
    this.#now.set(key, since);
    return now - since;
  }
}
