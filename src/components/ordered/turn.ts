import type { Ledger } from '../../core/chunk.ts';
import type { StageContext } from '../../core/component.ts';
import type { SourceKey } from '../../core/origin.ts';
import { StageOutput } from '../../core/stage-output.ts';
import type { LineUnpacker, Stored } from './line-format.ts';

/** One chunk's share of a scan. It ends when the chunk is full, or when enough has been read for one commit. */
export class Turn extends StageOutput {
  readonly #mostBytes: number;
  readonly #unpacker: LineUnpacker;
  #bytes = 0;

  constructor(context: StageContext, ledger: Ledger, mostBytes: number, unpacker: LineUnpacker) {
    super(context, ledger);
    this.#mostBytes = mostBytes;
    this.#unpacker = unpacker;
  }

  get isOver(): boolean {
    return this.values.length >= this.ledger.size || this.#bytes >= this.#mostBytes;
  }

  unpack(line: string): Stored {
    return this.#unpacker.read(line);
  }

  /** Notes that a line has been handled. */
  spend(line: string): void {
    this.#bytes += line.length;
  }

  /** Gives out a new message, in which `used` held ones end. */
  create(value: unknown, origin: SourceKey, used: number): void {
    this.push(value, origin);
    this.counts.created++;
    this.settle('merged', used);
  }

  settle(fate: 'merged' | 'filtered', count: number): void {
    this.counts[fate] += count;
    this.counts.held -= count;
  }

  /** Tells the lane how large the chunk has become. */
  close(): this {
    this.ledger.taken = this.values.length;
    this.ledger.bytes += this.#bytes;
    return this;
  }
}
