import { hash } from 'node:crypto';
import type { SourceChange, SourceContext } from 'millrace';
import { MAX_PREFETCH } from './options.ts';

const PREFIX = 'seen/';

/** 96 bits. */
const DIGEST_LENGTH = 16;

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
  readonly #digests = new Map<string, number>();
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

  has(digest: string): boolean {
    return this.#digests.has(digest);
  }

  /** Whether an earlier reader has committed it. Ask before `add`, for each message that has no id. */
  wasCommitted(digest: string): boolean {
    if ((this.#digests.get(digest) ?? Infinity) <= this.#lastLoaded) this.#earlier.add(digest);
    return this.#earlier.has(digest);
  }

  add(digest: string): void {
    this.#digests.set(digest, this.#nextId);
    this.#fresh.push(digest);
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
      for (const digest of split(digests)) if (this.#digests.get(digest) === id) this.#digests.delete(digest);
    return [[keyOf(segment), segment], ...forgotten.map((each): SourceChange => [keyOf(each), undefined])];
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
    for (const { id, digests } of segments) for (const digest of split(digests)) this.#digests.set(digest, id);
    this.#lastLoaded = segments.at(-1)?.id ?? 0;
    this.#nextId = this.#lastLoaded + 1;
  }
}

function* split(digests: string): Generator<string> {
  for (let at = 0; at < digests.length; at += DIGEST_LENGTH) yield digests.slice(at, at + DIGEST_LENGTH);
}

function countOf({ digests }: Segment): number {
  return digests.length / DIGEST_LENGTH;
}

function keyOf({ id }: Segment): string {
  return PREFIX + String(id).padStart(16, '0');
}
