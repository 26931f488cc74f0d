/** Tells how long files have stayed as they are. It goes by what it has seen, as a server's clock may be wrong. */
export class Stillness {
  #seen = new Map<string, { signature: string; since: number }>();

  /** Takes all files that are being watched, and forgets any others. */
  observe(files: Iterable<readonly [name: string, signature: string]>, now: number): void {
    const before = this.#seen;
    this.#seen = new Map();
    for (const [name, signature] of files) {
      const last = before.get(name);
      this.#seen.set(name, last?.signature === signature ? last : { signature, since: now });
    }
  }

  /** When the file was first seen as it last was. */
  since(name: string): number {
    return this.#seen.get(name)!.since;
  }
}
