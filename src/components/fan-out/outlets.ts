import type { Batch, Chunk, Ledger } from '../../core/chunk.ts';
import type { StageContext } from '../../core/component.ts';
import { countMessages, depthOf, isNote, type Origin } from '../../core/origin.ts';

/** A way out of a fan-out: a branch, or the rest of its own lane. */
interface Way extends Batch {
  /** By depth: whether an aggregate on this way waits for notes. */
  readonly aggregated: readonly boolean[];
  /** The way that takes the notes for it. Branches that rejoin lead to one aggregate, which must hear all just once. */
  readonly speaker: number;
}

/** Sorts one chunk's entries into the ways out of a fan-out, so that each aggregate behind it can count its parts. */
export class Ways {
  /** The index of the way that stays in the lane. The branches come before it. */
  readonly onward: number;
  readonly #context: StageContext;
  readonly #ways: Way[];
  /** The speakers for aggregates. */
  readonly #listening: Way[];

  constructor(context: StageContext) {
    const { branches, onward } = context.outlets!;
    this.#context = context;
    this.onward = branches.length;
    const firstRejoining = branches.findIndex(({ rejoins }) => rejoins);
    this.#ways = [...branches, { aggregated: onward, rejoins: false }].map(({ aggregated, rejoins }, index) => ({
      values: [],
      origins: [],
      aggregated,
      speaker: rejoins ? firstRejoining : index,
    }));
    this.#listening = this.#ways.filter(
      ({ speaker, aggregated }, index) => speaker === index && aggregated.includes(true),
    );
  }

  /** Sends a message one way. To the aggregates on the others it is a filtered part. */
  send(to: number, value: unknown, origin: Origin, sentAs: Origin = origin): void {
    const way = this.#ways[to]!;
    add(way, value, sentAs);
    if (typeof origin !== 'object') return;
    for (const other of this.#listening)
      if (other.speaker !== way.speaker && awaits(other, origin)) add(other, null, { ...origin, note: 'filtered' });
  }

  sendNote(value: unknown, origin: Origin): void {
    for (const way of this.#listening) if (awaits(way, origin)) add(way, value, origin);
  }

  /** Sets the branches' entries aside, and returns the chunk that goes on. */
  finish(ledger: Ledger): Chunk {
    for (const [index, { id }] of this.#context.outlets!.branches.entries())
      setAside(this.#context, ledger, id, this.#ways[index]!);
    const { values, origins } = this.#ways[this.onward]!;
    return { values, origins, ledger };
  }
}

/** Returns how many messages the branch gets. */
export function setAside(context: StageContext, ledger: Ledger, queue: string, batch: Batch): number {
  const count = countMessages(batch.origins);
  ledger.aside.set(queue, batch);
  ledger.countsOf(context.id).out += count;
  return count;
}

/** The batch without the notes that no aggregate on a way waits for. */
export function withNotesFor(aggregated: readonly boolean[], batch: Batch): Batch {
  const isKept = (origin: Origin): boolean => !isNote(origin) || awaits({ aggregated }, origin);
  const { values, origins } = batch;
  if (origins.every(isKept)) return batch;
  return { values: values.filter((_, index) => isKept(origins[index]!)), origins: origins.filter(isKept) };
}

function awaits({ aggregated }: Pick<Way, 'aggregated'>, origin: Origin): boolean {
  return aggregated[depthOf(origin) - 1] ?? false;
}

function add(way: Way, value: unknown, origin: Origin): void {
  way.values.push(value);
  way.origins.push(origin);
}
