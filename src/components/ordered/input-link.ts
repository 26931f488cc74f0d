import { RefusedError } from '../../core/errors.ts';
import { clashOf, type KeyTypes } from '../key-order.ts';

/** What the lanes that feed an ordered stage tell each other, and the lane behind it, within one execution. */
export class InputLink {
  /** Set by the lane behind the stage. */
  onEnded: (() => void) | undefined;
  readonly #open: Set<number>;
  readonly #types = new Map<number, KeyTypes>();

  constructor(inputs: number) {
    this.#open = new Set(Array.from({ length: inputs }, (_, index) => index));
  }

  /** Whether all messages of all inputs have committed. */
  get hasEnded(): boolean {
    return this.#open.size === 0;
  }

  end(input: number): void {
    this.#open.delete(input);
    if (this.hasEnded) this.onEnded?.();
  }

  /** Keys of different types would never meet. That is a fault of the flow, and not of either input's records. */
  agreeOn(input: number, types: KeyTypes, stage: string): void {
    this.#types.set(input, types);
    for (const other of this.#types.keys()) {
      const [first, second] = [Math.min(input, other), Math.max(input, other)];
      const clash = clashOf(this.#types.get(first)!, this.#types.get(second)!);
      if (clash)
        throw new RefusedError(
          `'${stage}' can't compare its keys: input ${first + 1} gives ${clash[0]} where input ${second + 1} gives ${clash[1]}. ` +
            'Give them one type: declare the column, convert it in a function, or use { decimal: … } for numbers in text',
        );
    }
  }
}
