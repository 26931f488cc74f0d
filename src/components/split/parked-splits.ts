import type { StageContext } from '../../core/component.ts';
import type { Origin } from '../../core/origin.ts';
import type { StageOutput } from '../../core/stage-output.ts';
import { Outcomes } from '../outcome.ts';
import { Lot, type LotLimits } from '../parking/lot.ts';
import { Parking, type Pool, Ticket } from '../parking/parking.ts';
import type { Recall } from '../parking/recalls.ts';
import type { Cut, Groups } from './groups.ts';
import { abandon, type Rest } from './opener.ts';
import { type ParkedSplitting, Resumed, type SplitTools } from './resumed.ts';
import { SourceStream } from './source-stream.ts';

/** An instalment that waits to leave takes as much memory as this many messages. */
const INSTALMENT_WEIGHT = 40;

/** Past this many, a message that is parked lets go of the parts that it has in memory. */
const MOST_ADOPTED = 256;

/** The messages that a split has put aside for their keys, each with the place where its parts were cut off. */
export class ParkedSplits<In> {
  readonly #context: StageContext;
  readonly #tools: SplitTools<In>;
  readonly #lot: Lot<ParkedSplitting<In>, Resumed<In>>;
  readonly #parking: Parking<ParkedSplitting<In>, Resumed<In>>;
  /** By their ids in the lot: those that have been begun, and wait for their next recall. */
  readonly #open = new Map<number, Resumed<In>>();
  /** How many parts the chunk at hand may have before no more instalments join it. */
  #mostParts = 0;

  constructor(context: StageContext, tools: SplitTools<In>, limits: LotLimits, pool: Pool) {
    this.#context = context;
    this.#tools = tools;
    this.#lot = new Lot(
      context,
      { call: (splitting, origin, recall) => this.#prepare(splitting, origin, recall) },
      {
        ...limits,
        weight: INSTALMENT_WEIGHT,
        isChunkFull: ({ counts }) => counts.created >= this.#mostParts,
        remainder: (resumed, id) => {
          if (resumed.isOver) this.#open.delete(id);
          return resumed.isOver ? undefined : resumed.splitting;
        },
      },
    );
    this.#parking = new Parking(this.#lot, pool, context.clock, false);
  }

  ticketFor(message: In): Ticket {
    return new Ticket(this.#parking, message);
  }

  /** Parks the message, by throwing, if its parts would pass those of an earlier one of its key. */
  keepInLine(ticket: Ticket): void {
    if (ticket.key !== undefined) this.#parking.keepInLine(ticket);
  }

  /** Takes a message whose ticket says that it is parked, with what its function gave, if it got that far. */
  add(
    ticket: Ticket,
    origin: Origin,
    cut: Cut | undefined,
    parts: Rest | unknown[] | undefined,
    output: StageOutput,
  ): void {
    const { key } = ticket.parked!;
    const splitting = { message: ticket.message as In, cut };
    const id = this.#lot.add(output, { key, message: splitting, origin, since: this.#context.clock.now() });
    this.#lot.arrive(key);
    const isWorthKeeping =
      Array.isArray(parts) || (parts instanceof SourceStream && (parts.hasPages || typeof parts.outcome !== 'object'));
    if (isWorthKeeping && this.#open.size < MOST_ADOPTED)
      this.#open.set(id, new Resumed(splitting, origin, this.#tools).adopt(parts));
    else if (!Array.isArray(parts)) abandon(parts);
  }

  /** Adds the instalments that are ready, up to about `limit` parts. Every chunk must come here, last. */
  release(groups: Groups, output: StageOutput, limit: number, handled: number): void {
    this.#mostParts = output.counts.created + limit;
    const outcomes = new Outcomes<ParkedSplitting<In>, Resumed<In>>(output, (_output, resumed) =>
      resumed.give(groups, output, outcomes.count),
    );
    outcomes.count = handled;
    this.#lot.release(outcomes);
  }

  close(): void {
    this.#lot.close();
  }

  async #prepare(splitting: ParkedSplitting<In>, origin: Origin, recall: Recall): Promise<Resumed<In>> {
    const { id } = recall.entry;
    const resumed = this.#open.get(id) ?? new Resumed(splitting, origin, this.#tools);
    this.#open.delete(id);
    await resumed.prepare(recall);
    this.#open.set(id, resumed);
    return resumed;
  }
}
