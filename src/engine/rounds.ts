/** One timer, and one piece of work a round, for all members that share a key, such as the leases on one store. */
export class Rounds<Key extends object, Member> {
  readonly #every: number;
  readonly #work: (key: Key, members: Member[]) => Promise<void>;
  readonly #groups = new WeakMap<Key, { members: Set<Member>; timer: NodeJS.Timeout }>();

  /** A round that fails is left to the next one. */
  constructor(every: number, work: (key: Key, members: Member[]) => Promise<void>) {
    this.#every = every;
    this.#work = work;
  }

  join(key: Key, member: Member): void {
    if (!this.#groups.has(key)) {
      // It must not keep alive a process whose flow can never go on.
      const timer = setInterval(() => void this.runNow(key), this.#every).unref();
      this.#groups.set(key, { members: new Set(), timer });
    }
    this.#groups.get(key)!.members.add(member);
  }

  leave(key: Key, member: Member): void {
    const group = this.#groups.get(key);
    if (!group?.members.delete(member) || group.members.size > 0) return;
    clearInterval(group.timer);
    this.#groups.delete(key);
  }

  async runNow(key: Key): Promise<void> {
    const group = this.#groups.get(key);
    if (group) await this.#work(key, [...group.members]).catch(() => {});
  }
}
