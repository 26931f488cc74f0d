/** For each order key that has messages in a lot, or on their way there: the one line that they all wait in. */
export class Orders {
  readonly #claims = new Map<string, { line: string | undefined; count: number }>();

  has(order: string): boolean {
    return this.#claims.has(order);
  }

  /** Returns the key of the line for one more message: `line`, unless the order already has one. */
  claim(order: string, line: string | undefined): string | undefined {
    const claim = this.#claims.get(order) ?? { line, count: 0 };
    this.#claims.set(order, claim);
    claim.count++;
    return claim.line;
  }

  free(order: string): void {
    if (--this.#claims.get(order)!.count === 0) this.#claims.delete(order);
  }
}
