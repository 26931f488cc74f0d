import type { Ledger } from '../../core/chunk.ts';
import { HELD, type StageState } from '../../core/component.ts';

/** Lines in the order of their keys, stored in numbered blocks. */
export interface Run {
  readonly id: string;
  /** Among equal keys, lines of the run with the lower rank came first. */
  readonly rank: string;
  blocks: number;
  /** The length of its longest block. */
  longest: number;
}

/** Followed by an id: the runs that wait to be merged. */
export const WAITING = `${HELD}run/`;

export function blockKey({ id }: Run, block: number): string {
  return `${HELD}block/${id}/${block}`;
}

/** Adds lines to a run, within one chunk. */
export class RunWriter {
  readonly #state: StageState;
  readonly #ledger: Ledger;
  readonly #run: Run;
  readonly #blockSize: number;
  #lines: string[] = [];
  #length = 0;

  constructor(state: StageState, ledger: Ledger, run: Run, blockSize: number) {
    this.#state = state;
    this.#ledger = ledger;
    this.#run = run;
    this.#blockSize = blockSize;
  }

  add(line: string): void {
    if (this.#length + line.length >= this.#blockSize) this.flush();
    this.#lines.push(line);
    this.#length += line.length + 1;
  }

  flush(): void {
    if (this.#length === 0) return;
    this.#lines.push('');
    this.#state.set(this.#ledger, blockKey(this.#run, this.#run.blocks++), this.#lines.join('\n'));
    this.#run.longest = Math.max(this.#run.longest, this.#length);
    this.#lines = [];
    this.#length = 0;
  }
}
