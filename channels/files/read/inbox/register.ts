import type { SourceChange, SourceState } from 'millrace';
import { type FilePosition, FILES, stateKeyOf } from '../file-pages.ts';

/** How many files that have left the folder are still known, should they be sent again. */
const REMEMBERED = 10_000;

/** What has become of the latest file with a name. */
export interface Taken {
  name: string;
  /** Of its bytes. */
  digest: string;
  /** Of it and its companions, as they were listed. Absent once it has left the folder. */
  signature?: string | undefined;
  /** The version of its done-marker. */
  marker?: string | undefined;
  outcome: 'done' | 'failed' | 'unfinished';
  /** Set if a part of a file with this name has been loaded. One that starts with that part goes on after it. */
  loaded?: Loaded | undefined;
  /** The digest of the last file with this name to be loaded whole. One that fails and loads nothing leaves it. */
  whole?: string | undefined;
  /** When it was found to have left the folder. */
  goneAt?: number | undefined;
}

export interface Loaded {
  /** Tells its keys from those of other files with its name. */
  id: string;
  position: FilePosition;
}

/** The files that an inbox has taken, and the changes to them that its next page must carry. */
export class Register {
  readonly #files = new Map<string, Taken>();
  /** The earliest to go comes first. */
  readonly #gone = new Set<string>();
  readonly #unsaved = new Set<string>();

  static async load(state: SourceState): Promise<Register> {
    const register = new Register();
    const files: Taken[] = [];
    for await (const file of state.values<Taken>(FILES)) files.push(file);
    for (const file of files.toSorted((a, b) => (a.goneAt ?? 0) - (b.goneAt ?? 0))) register.set(file);
    register.#unsaved.clear();
    return register;
  }

  get hasChanges(): boolean {
    return this.#unsaved.size > 0;
  }

  get(name: string): Taken | undefined {
    return this.#files.get(name);
  }

  /** Those that were in the folder when it was last seen. */
  present(): Taken[] {
    return [...this.#files.values()].filter(({ goneAt }) => goneAt === undefined);
  }

  set(file: Taken): void {
    this.#files.set(file.name, file);
    this.#unsaved.add(file.name);
    this.#gone.delete(file.name);
    if (file.goneAt !== undefined) this.#gone.add(file.name);
    if (this.#gone.size > REMEMBERED) this.#delete(this.#gone.values().next().value!);
  }

  /** Without its signature, one that failed is tried again if it is put back. */
  noteGone(file: Taken): void {
    if (file.outcome === 'failed' && !file.loaded && !file.whole) this.#delete(file.name);
    else this.set({ ...file, signature: undefined, goneAt: Date.now() });
  }

  takeChanges(): SourceChange[] {
    const changes = [...this.#unsaved].map((name): SourceChange => [stateKeyOf(name), this.#files.get(name)]);
    this.#unsaved.clear();
    return changes;
  }

  #delete(name: string): void {
    this.#files.delete(name);
    this.#gone.delete(name);
    this.#unsaved.add(name);
  }
}
