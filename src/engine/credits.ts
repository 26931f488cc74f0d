import { type Ledger, MAX_CHUNK_BYTES, MAX_CHUNK_MESSAGES } from '../core/chunk.ts';

/** Enough for thousands of calls a second to go on while one that holds up the commit takes many seconds. */
const MAX_MESSAGES = 3 * MAX_CHUNK_MESSAGES;
const MAX_BYTES = 8 * MAX_CHUNK_BYTES;
const MAX_CHUNKS = 2000;

/** Backpressure, which RxJS lacks. A chunk starts only with credit, and its commit returns the credit. */
export class Credits {
  readonly #inFlight = new Set<Ledger>();
  readonly #limits: (() => number)[] = [];

  /** Lets a stage hold chunks back. */
  limitBy(room: () => number): void {
    this.#limits.push(room);
  }

  /** How many messages a new chunk may bring in, if each becomes `fanOut` messages. */
  room(fanOut: number): number {
    const room = Math.min(...this.#limits.map((limit) => limit()));
    if (room === 0 || this.#inFlight.size >= MAX_CHUNKS) return 0;
    let messages = 0;
    let bytes = 0;
    for (const ledger of this.#inFlight) {
      messages += ledger.taken;
      bytes += ledger.bytes;
    }
    return messages * fanOut < MAX_MESSAGES && bytes < MAX_BYTES ? Math.ceil(room / fanOut) : 0;
  }

  spend(ledger: Ledger): void {
    this.#inFlight.add(ledger);
  }

  refund(ledger: Ledger): void {
    this.#inFlight.delete(ledger);
  }
}
