import { busy } from './problem.ts';

/** Bounds how many requests of a costly kind are under way. */
export class Slots {
  readonly #most: number;
  readonly #what: string;
  #taken = 0;

  constructor(most: number, what: string) {
    this.#most = most;
    this.#what = what;
  }

  /** Returns the function that frees the slot. */
  take(): () => void {
    if (this.#taken >= this.#most) throw busy(`${this.#most} ${this.#what} are under way already`, 5);
    this.#taken++;
    return () => this.#taken--;
  }
}
