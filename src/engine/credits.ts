import { type Ledger, MAX_CHUNK_BYTES, MAX_CHUNK_MESSAGES } from '../core/chunk.ts';
import type { IntakeState } from '../telemetry/lane-gauge.ts';
import type { StageGauge } from '../telemetry/stage-gauge.ts';

/** Enough for thousands of calls a second to go on while one that holds up the commit takes many seconds. */
const MAX_MESSAGES = 3 * MAX_CHUNK_MESSAGES;
const MAX_BYTES = 8 * MAX_CHUNK_BYTES;
const MAX_CHUNKS = 2000;

/** Backpressure, which RxJS lacks. A chunk starts only with credit, and its commit returns the credit. */
export class Credits implements IntakeState {
  /** These three are as `room` last found them. */
  hasRoom = true;
  limitedBy: StageGauge | undefined;
  messagesInFlight = 0;
  onChange: (() => void) | undefined;
  readonly #inFlight = new Set<Ledger>();
  readonly #limits: { room: () => number; stage: StageGauge }[] = [];

  get hasChunkInFlight(): boolean {
    return this.#inFlight.size > 0;
  }

  /** Lets a stage hold chunks back. */
  limitBy(room: () => number, stage: StageGauge): void {
    this.#limits.push({ room, stage });
  }

  /** How many messages a new chunk may bring in, if each becomes `fanOut` messages. */
  room(fanOut: number): number {
    const inFlight = this.messagesInFlight;
    let room = Infinity;
    let limitedBy: StageGauge | undefined;
    for (const limit of this.#limits) {
      const allowed = limit.room();
      room = Math.min(room, allowed);
      if (allowed === 0) limitedBy = limit.stage;
    }
    const size = room > 0 && this.#hasCredit(fanOut) ? Math.ceil(room / fanOut) : 0;
    if (size > 0 !== this.hasRoom || limitedBy !== this.limitedBy || inFlight !== this.messagesInFlight) {
      this.hasRoom = size > 0;
      this.limitedBy = limitedBy;
      this.onChange?.();
    }
    return size;
  }

  #hasCredit(fanOut: number): boolean {
    if (this.#inFlight.size >= MAX_CHUNKS) return false;
    let messages = 0;
    let bytes = 0;
    for (const ledger of this.#inFlight) {
      messages += ledger.taken;
      bytes += ledger.bytes;
    }
    this.messagesInFlight = messages;
    return messages * fanOut < MAX_MESSAGES && bytes < MAX_BYTES;
  }

  spend(ledger: Ledger): void {
    this.#inFlight.add(ledger);
  }

  refund(ledger: Ledger): void {
    this.#inFlight.delete(ledger);
  }
}
