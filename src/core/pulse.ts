/** Wakes those who wait for something to change. It remembers nothing, so check the condition before each wait. */
export class Pulse {
  #waiting: (() => void)[] = [];

  wait(): Promise<void> {
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  readonly notify = (): void => {
    if (this.#waiting.length > 0) for (const wake of this.#waiting.splice(0)) wake();
  };
}
