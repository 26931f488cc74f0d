import { type ChannelContext, systemClock } from 'millrace';
import { sleep } from 'millrace/kit';
import { isShared } from '../../companions.ts';
import type { Input } from '../input-file.ts';
import { type Listed, listFiles, signatureOf } from '../listing.ts';
import { Stillness } from '../stillness.ts';
import type { Register, Taken } from './register.ts';

const STABLE_FOR = 5000;

/** What uploaders and editors call a file until it is whole. */
const TEMPORARY = /(?:\.(?:tmp|temp|part|partial|filepart|crdownload)|~)$|(?:^|\/)~\$[^/]*$/i;

export interface Look {
  /** The one to take first comes last. */
  ready: Listed[];
  /** Files that were in the folder, and no longer are. */
  gone: Taken[];
}

/** Watches a folder for files that are new and whole. */
export class Arrivals {
  readonly #input: Input;
  readonly #context: ChannelContext;
  readonly #register: Register;
  readonly #stillness = new Stillness();
  /** Files that an earlier run may have been about to move. Each is looked at once more. */
  readonly #unsure: Set<string>;
  #settlesAt = Infinity;

  constructor(input: Input, context: ChannelContext, register: Register) {
    const { moveTo } = input.settings;
    this.#input = input;
    this.#context = context;
    this.#register = register;
    const unmoved = register.present().filter(({ outcome }) => outcome === 'unfinished' || moveTo?.[outcome]);
    this.#unsure = new Set(unmoved.map(({ name }) => name));
  }

  /** If all that is new has yet to prove still, it waits for that once, so that `--drain` doesn't end before it. */
  async next(): Promise<Look> {
    const look = await this.#look();
    if (look.ready.length + look.gone.length > 0 || this.#settlesAt === Infinity) return look;
    // A timer may fire a millisecond early.
    await sleep(systemClock, this.#settlesAt - performance.now() + 2, this.#context.signal);
    return this.#look();
  }

  async #look(): Promise<Look> {
    const { rest } = this.#input.site;
    const startedAt = performance.now();
    const listed = (await listFiles(this.#input, this.#context)).filter(
      ({ name }) => !TEMPORARY.test(name) || TEMPORARY.test(rest),
    );
    const now = performance.now();
    const resumed = listed.filter((file) => this.#unsure.has(file.name) && this.isAsTaken(file));
    const fresh = listed.filter((file) => !this.isAsTaken(file) && this.#isAnnounced(file));
    this.#unsure.clear();
    this.#stillness.observe(
      fresh.map((file) => [file.name, signatureOf(file)]),
      now,
    );
    const settlesAt = (file: Listed): number => this.#stillness.since(file.name) + this.#stableFor(file);
    const isStill = (file: Listed): boolean => this.#stableFor(file) === 0 || settlesAt(file) <= startedAt;
    this.#settlesAt = fresh.reduce(
      (first, file) => (isStill(file) ? first : Math.min(first, settlesAt(file))),
      Infinity,
    );
    const still = fresh.filter(isStill).toSorted((a, b) => (a.entry.modified ?? 0) - (b.entry.modified ?? 0));
    const names = new Set(listed.map(({ name }) => name));
    return {
      ready: [...resumed, ...still].toReversed(),
      gone: this.#register.present().filter(({ name }) => !names.has(name)),
    };
  }

  /** Companions are moved before their file, so one that has gone is no change. */
  isAsTaken({ name, entry, companions }: Listed): boolean {
    const { signature = '[]', outcome } = this.#register.get(name) ?? {};
    const [version, ...others] = JSON.parse(signature) as (string | null)[];
    if (version !== entry.version) return false;
    return outcome !== 'failed' || companions.every(({ entry: now }, index) => !now || now.version === others[index]);
  }

  /** Only a new marker of its own makes the wait needless. */
  #stableFor(file: Listed): number {
    const { marker, stableFor } = this.#input.settings.ready ?? {};
    if (stableFor !== undefined) return stableFor;
    return marker === undefined || isShared(marker) || this.#hasOldMarker(file) ? STABLE_FOR : 0;
  }

  #hasOldMarker(file: Listed): boolean {
    const marker = this.#register.get(file.name)?.marker;
    return marker !== undefined && marker === markerOf(this.#input, file);
  }

  /** The marker of an earlier file with this name says nothing about this one. */
  #isAnnounced(file: Listed): boolean {
    if (file.companions.some(({ entry }) => !entry)) return false;
    // A program may make its output long before it has anything to put there.
    if (file.entry.size === 0 && file.companions.length === 0) return false;
    return this.#register.get(file.name)?.outcome !== 'done' || !this.#hasOldMarker(file);
  }
}

/** An empty object in S3 has the same version each time that it is written, but not the same time. */
export function markerOf({ settings }: Input, { companions }: Listed): string | undefined {
  const marker = settings.ready?.marker === undefined ? undefined : companions.at(-1)!.entry;
  return marker && `${marker.version} ${marker.modified}`;
}
