import { hash } from 'node:crypto';
import type { SourceChange, SourceContext } from 'millrace';
import { sortable } from '../sortable.ts';
import { DIGEST_LENGTH, DigestTable } from './digest-table.ts';
import { MAX_PREFETCH } from './options.ts';

const PREFIX = 'seen/';

/** A stalled reader can keep messages this long: RabbitMQ takes them back after 30 minutes, by default. */
const LONGEST_STALL = 3_600_000;

/** The messages of one page. */
interface Segment {
  id: number;
  token: number;
  readAt: number;
  /** Joined. */
  digests: string;
}

/** Some publishers give several messages one id, so a message is only the same if its body is too. */
export function digestOf(id: string | undefined, raw: string | Buffer): string {
  const text = `${id?.length ?? 0}:${id ?? ''}${typeof raw === 'string' ? raw : raw.toString('base64')}`;
  return hash('sha1', text, 'base64url').slice(0, DIGEST_LENGTH);
}

/** The digests of the latest messages. Each page's commit with it, in the source's state. */
export class SeenMessages {
  readonly #context: SourceContext;
  readonly #remember: number;
  /** Oldest first. */
  #latest: Segment[] = [];
  #latestCount = 0;
  /** The last of earlier readers, which may not have been acknowledged. They stay however many follow. */
  #pinned: Segment[] = [];
  /** The newest segment that has each digest. */
  readonly #digests = new DigestTable();
  /** Segments up to this one are from earlier readers. */
  #lastLoaded = 0;
  #nextId = 1;
  /** Digests of earlier readers that have come again, and so name a newer segment. */
  readonly #earlier = new Set<string>();
  #fresh: string[] = [];

  private constructor(context: SourceContext, remember: number) {
    this.#context = context;
    this.#remember = remember;
  }

  static async load(context: SourceContext, remember: number): Promise<SeenMessages> {
    const seen = new SeenMessages(context, remember);
    const segments: Segment[] = [];
    for await (const segment of context.state.values<Segment>(PREFIX)) segments.push(segment);
    seen.#restore(segments);
    return seen;
  }

  /** Remembers a message that has an id. Tells whether it has come before. */
  add(digest: string): boolean {
    return this.#note(digest) !== 0;
  }

  /** Remembers a message that has no id. Tells whether an earlier reader has committed an equal one. */
  addNameless(digest: string): boolean {
    const segment = this.#note(digest);
    if (segment !== 0 && segment <= this.#lastLoaded) this.#earlier.add(digest);
    return this.#earlier.has(digest);
  }

  /** Ends a page. Returns the changes that remember it, and forget the oldest. */
  endPage(): SourceChange[] {
    const { token, shared } = this.#context;
    const segment = { id: this.#nextId++, token, readAt: shared.clock.now(), digests: this.#fresh.join('') };
    this.#fresh = [];
    this.#latest.push(segment);
    this.#latestCount += countOf(segment);
    let old = 0;
    // A crash can leave a whole prefetch unacknowledged, whatever the option says.
    while (this.#latestCount - countOf(this.#latest[old]!) >= Math.max(this.#remember, MAX_PREFETCH))
      this.#latestCount -= countOf(this.#latest[old++]!);
    const forgotten = this.#latest.splice(0, old);
    const hasMovedOn = old > 0;
    while (hasMovedOn && this.#pinned[0] && this.#pinned[0].readAt < segment.readAt - LONGEST_STALL)
      forgotten.push(this.#pinned.shift()!);
    for (const { id, digests } of forgotten)
      for (let at = 0; at < digests.length; at += DIGEST_LENGTH) this.#digests.remove(digests, at, id);
    return [[keyOf(segment), segment], ...forgotten.map((each): SourceChange => [keyOf(each), undefined])];
  }

  /** Returns the segment that had the digest, or 0. */
  #note(digest: string): number {
    this.#fresh.push(digest);
    return this.#digests.swap(digest, 0, this.#nextId);
  }

  #restore(segments: Segment[]): void {
    const now = this.#context.shared.clock.now();
    const byToken = new Map<number, number>();
    let pinnedCount = 0;
    for (const segment of segments.toReversed()) {
      const later = byToken.get(segment.token) ?? 0;
      byToken.set(segment.token, later + countOf(segment));
      const isPinned = later < MAX_PREFETCH && pinnedCount < 4 * MAX_PREFETCH && segment.readAt > now - LONGEST_STALL;
      (isPinned ? this.#pinned : this.#latest).push(segment);
      if (isPinned) pinnedCount += countOf(segment);
      else this.#latestCount += countOf(segment);
    }
    [this.#pinned, this.#latest] = [this.#pinned.toReversed(), this.#latest.toReversed()];
    for (const { id, digests } of segments)
      for (let at = 0; at < digests.length; at += DIGEST_LENGTH) this.#digests.swap(digests, at, id);
    this.#lastLoaded = segments.at(-1)?.id ?? 0;
    this.#nextId = this.#lastLoaded + 1;
  }
}

function countOf({ digests }: Segment): number {
  return digests.length / DIGEST_LENGTH;
}

function keyOf({ id }: Segment): string {
  return PREFIX + sortable(id);
}
