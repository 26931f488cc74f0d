import { hash } from 'node:crypto';
import { FatalError, type Page, type Reader, type SourceContext } from 'millrace';
import { kindOf } from 'millrace/kit';
import type { Records } from '../../format.ts';
import { ChangedFileError } from '../../places/errors.ts';
import { localPlace } from '../../places/local.ts';
import { ChangedPastError } from '../../text-stream.ts';
import { FilePages, type FilePosition, keyedByFile, keyInFile } from '../file-pages.ts';
import { type Input, InputFile, MissingFileError } from '../input-file.ts';
import { type Listed, signatureOf } from '../listing.ts';
import { Arrivals, markerOf } from './arrivals.ts';
import { LateWrites, type Moved } from './late-writes.ts';
import { checkMoves, moveAway } from './mover.ts';
import { type Loaded, Register, type Taken } from './register.ts';
import { rehearse } from './rehearse.ts';

export interface InboxPosition {
  /** Counts pages. */
  serial: number;
  /** The file that is being read, which the register has only as it was before. */
  current?: Taken | undefined;
}

interface Loading<T> {
  listed: Listed;
  file: InputFile<T>;
  id: string;
  digest: string;
  pages?: FilePages<T>;
  /** After the last page that was given. */
  position?: FilePosition;
}

type Given<T> = Partial<Records<T>> & { bytes?: number };

/** Takes each file that comes to a folder once. One that is bad as a whole becomes one dead letter. */
export class InboxReader<T> {
  readonly #input: Input<T>;
  readonly #context: SourceContext;
  readonly #register: Register;
  readonly #arrivals: Arrivals;
  readonly #lateWrites = new LateWrites();
  #serial: number;
  /** The next comes last. */
  #ready: Listed[] = [];
  #gone: Taken[] = [];
  #loading: Loading<T> | undefined;
  /** Each waits for the page with its serial to commit. */
  readonly #moves: { serial: number; listed: Listed; taken: Taken; folder: string }[] = [];

  private constructor(input: Input<T>, context: SourceContext, register: Register, serial: number) {
    this.#input = input;
    this.#context = context;
    this.#register = register;
    this.#arrivals = new Arrivals(input, context, register);
    this.#serial = serial;
  }

  static async open<T>(
    input: Input<T>,
    context: SourceContext,
    position: InboxPosition | undefined,
  ): Promise<Reader<T, InboxPosition>> {
    checkMoves(input);
    const register = await Register.load(context.state);
    if (position?.current) register.set(position.current);
    const inbox = new InboxReader(input, context, register, position?.serial ?? 0);
    const movesFiles = input.settings.moveTo !== undefined && !context.shared.dryRun;
    return {
      read: (max) => inbox.#read(max),
      ...(movesFiles && { committed: ({ serial }) => inbox.#move(serial) }),
      close: () => inbox.#loading?.file.close(),
    };
  }

  async #read(max: number): Promise<Page<T, InboxPosition> | 'idle'> {
    if (!this.#loading && this.#ready.length + this.#gone.length === 0)
      ({ ready: this.#ready, gone: this.#gone } = await this.#arrivals.next());
    const hasWork = this.#loading !== undefined || this.#ready.length + this.#gone.length > 0;
    const grown = hasWork ? undefined : this.#lateWrites.take();
    if (!hasWork && !grown && !this.#register.hasChanges) return 'idle';
    this.#serial++;
    const given =
      this.#gone.length > 0 ? this.#noteGone() : hasWork ? await this.#load(max) : grown && this.#grewLate(grown);
    const loading = this.#loading;
    const current = loading?.position && this.#takenOf(loading, 'unfinished');
    return {
      values: [],
      keys: [],
      ...given,
      state: this.#register.takeChanges(),
      position: { serial: this.#serial, current },
    };
  }

  /** It stops at the first that makes a dead letter. */
  #noteGone(): Given<T> {
    for (let taken = this.#gone.pop(); taken; taken = this.#gone.pop()) {
      // It may have been moved since the listing.
      if (this.#register.get(taken.name) !== taken) continue;
      this.#register.noteGone(taken);
      if (taken.outcome === 'unfinished') return this.#cutShort(taken.name, taken.loaded!, 'was removed');
    }
    return {};
  }

  async #load(max: number): Promise<Given<T>> {
    const loading = (this.#loading ??= this.#loadingOf(this.#ready.pop()!));
    const { name } = loading.listed;
    try {
      const pages = (loading.pages ??= await this.#open(loading));
      if (!pages) return {};
      const { page, isLast } = await pages.next(max);
      loading.position = page.position;
      if (isLast) this.#finish(loading, 'done');
      return { ...keyedByFile(page, loading.id, name), bytes: page.bytes ?? 0 };
    } catch (error) {
      this.#context.signal.throwIfAborted();
      const before = this.#register.get(name);
      if (error instanceof ChangedPastError) {
        this.#leave(loading);
        this.#register.noteGone({ ...before!, outcome: 'failed', loaded: undefined });
        this.#ready.push(loading.listed);
        return before!.goneAt === undefined ? this.#cutShort(name, before!.loaded!, 'was replaced') : {};
      }
      if (error instanceof ChangedFileError || (error instanceof MissingFileError && loading.listed.entry.version)) {
        this.#leave(loading);
        return {};
      }
      if (kindOf(error) !== 'fatal' && kindOf(error) !== 'record') throw error;
      // One that can't be read has no digest to be known by when its move is tried again.
      const isKnown = before?.outcome === 'failed' && this.#arrivals.isAsTaken(loading.listed);
      this.#finish(loading, 'failed');
      return isKnown ? {} : this.#deadLetter(name, loading.id, error);
    }
  }

  #loadingOf(listed: Listed): Loading<T> {
    const { name, entry } = listed;
    const id = hash('sha256', signatureOf(listed)).slice(0, 12);
    return { listed, id, digest: id, file: new InputFile(this.#input, name, this.#context, entry.version) };
  }

  /** Undefined if this very content has been taken, and at most its move is left to do. */
  async #open(loading: Loading<T>): Promise<FilePages<T> | undefined> {
    const { listed, file } = loading;
    const before = this.#register.get(listed.name);
    loading.digest = await file.digest();
    loading.id = loading.id.slice(0, 6) + loading.digest.slice(0, 10);
    const isDone = before?.whole === loading.digest;
    if (
      isDone ||
      (before?.outcome === 'failed' && before.digest === loading.digest && this.#arrivals.isAsTaken(listed))
    ) {
      if (!this.#arrivals.isAsTaken(listed))
        this.#context.log.warn(
          `${file.name} has the content that was last loaded under its name, and is not loaded again`,
        );
      this.#finish(loading, isDone ? 'done' : 'failed');
      return undefined;
    }
    await rehearse(this.#input, file, this.#context);
    const position = before?.loaded?.position;
    const pages = await FilePages.open(this.#input, file, this.#context, position);
    if (position) Object.assign(loading, { id: before!.loaded!.id, position });
    return pages;
  }

  #finish(loading: Loading<T>, outcome: 'done' | 'failed'): void {
    const { listed, file } = loading;
    this.#leave(loading);
    const taken = this.#takenOf(loading, outcome);
    this.#register.set(taken);
    const folder = this.#input.settings.moveTo?.[outcome];
    if (folder === undefined) return;
    const { dryRun } = this.#context.shared;
    if (dryRun) dryRun.withhold(`move ${file.name} to ${folder}`);
    else this.#moves.push({ serial: this.#serial, listed, taken, folder });
  }

  /** What has been given of it is noted, so that it goes on from there if that part stays the same. */
  #leave(loading: Loading<T>): void {
    const { position, file } = loading;
    this.#loading = undefined;
    if (position) this.#register.set({ ...this.#takenOf(loading, 'unfinished'), signature: undefined });
    file.close();
  }

  async #move(committed: number): Promise<void> {
    while (this.#moves[0] && this.#moves[0].serial <= committed) {
      const { listed, taken, folder } = this.#moves.shift()!;
      const { name, digest, outcome } = taken;
      const path = await moveAway(this.#input, listed, { folder, digest }, this.#context);
      if (path === undefined) continue;
      if (this.#register.get(name) === taken) this.#register.noteGone({ ...taken, marker: undefined });
      if (outcome === 'done' && this.#input.site.place === localPlace)
        this.#lateWrites.watch({ name, id: digest.slice(0, 16), path, size: listed.entry.size! });
    }
  }

  #takenOf({ listed, digest, id, position }: Loading<T>, outcome: Taken['outcome']): Taken {
    const { name } = listed;
    const before = this.#register.get(name);
    const unfinished = position ? { loaded: { id, position } } : { loaded: before?.loaded, whole: before?.whole };
    const progress = outcome === 'done' ? { whole: digest } : unfinished;
    return {
      name,
      digest,
      signature: signatureOf(listed),
      marker: markerOf(this.#input, listed),
      outcome,
      ...progress,
    };
  }

  #cutShort(name: string, { id, position }: Loaded, what: string): Given<T> {
    const message = `${this.#input.site.show(name)} ${what} when only its records before line ${position.line} had been loaded`;
    return this.#deadLetter(name, id, new FatalError(message));
  }

  #grewLate({ name, id, path, size }: Moved): Given<T> {
    const message = `${this.#input.site.show(name)} was still being written when it was moved to ${path}, so only its first ${size} bytes have been loaded. If its sender may pause, raise ready.stableFor or use ready.marker`;
    return this.#deadLetter(name, id, new FatalError(message));
  }

  #deadLetter(name: string, id: string, error: unknown): Given<T> {
    return { bad: [{ key: keyInFile(0, id, name), index: 0, raw: { file: this.#input.site.show(name) }, error }] };
  }
}
