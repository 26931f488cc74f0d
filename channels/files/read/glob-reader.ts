import { hash } from 'node:crypto';
import { type ChannelContext, FatalError, type Page, type Reader, RefusedError, type SourceContext } from 'millrace';
import { ChangedPastError } from '../text-stream.ts';
import { type FilePages, type FilePosition, FILES, keyedByFile, stateKeyOf } from './file-pages.ts';
import type { Input, InputFile } from './input-file.ts';
import { type Listed, listFiles } from './listing.ts';
import { fingerprintOf, openFile } from './single-reader.ts';
import { waitForFiles } from './wait-for-files.ts';

export interface GlobPosition {
  /** Of the files that have been read to their ends. */
  fingerprint: string;
  current?: { name: string; position: FilePosition };
}

interface Finished {
  name: string;
  version: string | undefined;
  digest: string;
}

/** Adds a file to a fingerprint, which is the same whatever their order. */
function withFile(fingerprint: string, name: string, digest: string): string {
  const own = hash('sha256', `${digest} ${name}`);
  return joinFingerprints(fingerprint, own);
}

/** That of two sets of files together. */
export function joinFingerprints(one: string, other: string): string {
  return (BigInt(`0x${one}`) ^ BigInt(`0x${other}`)).toString(16);
}

export async function globFingerprint(input: Input, context: ChannelContext): Promise<string> {
  let fingerprint = '0';
  for (const { name } of await listFiles(input, context))
    fingerprint = withFile(fingerprint, name, await fingerprintOf(input, name, context));
  return fingerprint;
}

/** Reads the files of a glob in the order of their names. It ends only when a new listing has none that it hasn't read. */
export class GlobReader<T> implements Reader<T, GlobPosition> {
  readonly #input: Input<T>;
  readonly #context: SourceContext;
  readonly #finished = new Map<string, Finished>();
  #fingerprint: string;
  /** The next comes last. */
  #waiting: string[] = [];
  #open: { name: string; file: InputFile<T>; pages: FilePages<T> } | undefined;

  private constructor(input: Input<T>, context: SourceContext, fingerprint: string) {
    this.#input = input;
    this.#context = context;
    this.#fingerprint = fingerprint;
  }

  static async open<T>(
    input: Input<T>,
    context: SourceContext,
    { fingerprint, current }: GlobPosition = { fingerprint: '0' },
  ): Promise<GlobReader<T>> {
    const reader = new GlobReader(input, context, fingerprint);
    for await (const file of context.state.values<Finished>(FILES)) reader.#finished.set(file.name, file);
    const unread = await reader.#listUnread();
    reader.#waiting = unread.filter((name) => name !== current?.name);
    const { site } = input;
    if (current && !unread.includes(current.name))
      throw new RefusedError(
        `${site.show(current.name)} is gone, and only a part of it has been read. Put it back to resume, or pass --new-instance to start over`,
      );
    if (unread.length + reader.#finished.size === 0 && !input.only)
      throw new FatalError(`no file matches ${site.identity}`);
    if (current)
      reader.#open = { name: current.name, ...(await openFile(input, current.name, context, current.position)) };
    return reader;
  }

  async read(max: number): Promise<Page<T, GlobPosition> | 'end'> {
    const open = (this.#open ??= await this.#openNext());
    if (!open) return 'end';
    const { name, file, pages } = open;
    const { page, isLast } = await pages.next(max);
    const done = this.#finished.size;
    const fraction = (done + (page.fraction ?? 0)) / (done + 1 + this.#waiting.length);
    const common = { ...page, ...keyedByFile(page, '', name), fraction };
    if (!isLast)
      return { ...common, position: { fingerprint: this.#fingerprint, current: { name, position: page.position } } };

    this.close();
    const finished = { name, version: file.version, digest: page.position.digest };
    this.#finished.set(name, finished);
    const fingerprint = (this.#fingerprint = withFile(this.#fingerprint, name, finished.digest));
    return { ...common, position: { fingerprint }, fingerprint, state: [[stateKeyOf(name), finished]] };
  }

  close(): void {
    this.#open?.file.close();
    this.#open = undefined;
  }

  async #openNext(): Promise<{ name: string; file: InputFile<T>; pages: FilePages<T> } | undefined> {
    if (this.#waiting.length === 0 && (await this.#listUnread()).length > 0) {
      await waitForFiles(this.#input, this.#context);
      this.#waiting = await this.#listUnread();
    }
    const name = this.#waiting.pop();
    return name === undefined ? undefined : { name, ...(await openFile(this.#input, name, this.#context, undefined)) };
  }

  /** Last first. It throws if a file that has been read is no longer what was read. */
  async #listUnread(): Promise<string[]> {
    const listed = await listFiles(this.#input, this.#context);
    for (const file of listed) await this.#checkUnchanged(file);
    return listed.flatMap(({ name }) => (this.#finished.has(name) ? [] : name)).toReversed();
  }

  async #checkUnchanged({ name, entry }: Listed): Promise<void> {
    const finished = this.#finished.get(name);
    if (!finished || finished.version === entry.version) return;
    if ((await fingerprintOf(this.#input, name, this.#context)) !== finished.digest)
      throw new ChangedPastError(this.#input.site.show(name), 'since it was read');
    finished.version = entry.version;
  }
}
