import type { Ledger } from '../../core/chunk.ts';
import type { StageState } from '../../core/component.ts';
import { FatalError } from '../../core/errors.ts';
import { blockKey, LINE_FEED, type Run, TAB } from './run.ts';

/** Reads a run, a few blocks at a time, and deletes the blocks that it has passed. */
export class RunCursor {
  /** The first of the blocks in `#bytes`, and where the current line starts in them. */
  block: number;
  offset: number;
  isDone = false;
  readonly #state: StageState;
  readonly #run: Run;
  readonly #blocksAtOnce: number;
  /** Used again for each block, so that a long merge leaves the garbage collector nothing that has grown old. */
  #bytes = Buffer.alloc(0);
  #length = 0;
  #lineEnd = 0;

  constructor(state: StageState, run: Run, blocksAtOnce: number, block: number, offset: number) {
    this.#state = state;
    this.#run = run;
    this.#blocksAtOnce = blocksAtOnce;
    this.block = block;
    this.offset = offset;
  }

  get line(): string {
    return this.#bytes.toString('utf8', this.offset, this.#lineEnd);
  }

  /** Negative if this cursor's key is the lower. One that is done comes last. */
  compare(other: RunCursor): number {
    if (this.isDone || other.isDone) return Number(this.isDone) - Number(other.isDone);
    const mine = this.#bytes;
    const theirs = other.#bytes;
    for (let at = this.offset, otherAt = other.offset; ; at++, otherAt++) {
      const byte = mine[at]!;
      if (byte !== theirs[otherAt]) return byte - theirs[otherAt]!;
      if (byte === TAB) return 0;
    }
  }

  /** False if there is no next line in memory, so that `moveOn` must follow. */
  advance(): boolean {
    this.offset = this.#lineEnd + 1;
    if (this.offset === this.#length) return false;
    this.#lineEnd = this.#bytes.indexOf(LINE_FEED, this.offset);
    return true;
  }

  moveOn(ledger: Ledger): Promise<void> {
    const passed = this.#keys();
    for (const key of passed) this.#state.delete(ledger, key);
    this.block += passed.length;
    this.offset = 0;
    return this.load();
  }

  async load(): Promise<void> {
    const keys = this.#keys();
    this.isDone = keys.length === 0;
    if (this.isDone) return;
    const blocks = await this.#state.get<string>(keys);
    if (blocks.includes(undefined))
      throw new FatalError(`the store has lost a block of the sorted run ${this.#run.id}`);
    const text = blocks.join('');
    this.#length = Buffer.byteLength(text);
    if (this.#length > this.#bytes.length) this.#bytes = Buffer.allocUnsafeSlow(Math.ceil(this.#length * 1.05));
    this.#bytes.write(text);
    this.#lineEnd = this.#bytes.indexOf(LINE_FEED, this.offset);
  }

  #keys(): string[] {
    const length = Math.min(this.#blocksAtOnce, this.#run.blocks - this.block);
    return Array.from({ length }, (_, index) => blockKey(this.#run, this.block + index));
  }
}
