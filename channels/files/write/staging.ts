import { hash, randomBytes } from 'node:crypto';
import { mkdir, readdir, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { RunningElsewhereError, type SinkContext } from 'millrace';
import { codeOf } from 'millrace/kit';
import { localPlace } from '../places/local.ts';
import { lostOutput, sizeOf, syncFolder } from './disk.ts';
import type { Output } from './output.ts';
import { type Segment, Segments } from './segments.ts';

/** How long the store keeps word that all was published, for a job that was killed just after. */
const REMEMBERED = 365 * 86_400_000;

export interface StagedReceipt {
  /** Names the staging folder. Those of writers that never committed have others. */
  id: string;
  segments: Segment[];
}

type Destination = Pick<Output, 'site' | 'settings'>;

/**
 * The hidden folder in which a lane's output waits. It holds segments (`data-`), batches that are being published
 * (`ready-`), and a folder for the current writer to make those in (`work-`), whose removal fences an earlier writer.
 */
export class Staging {
  readonly folder: string;
  readonly work: string;
  /** True if all output has been published, and the folder may be gone. */
  isPublished = false;
  readonly #context: SinkContext<StagedReceipt>;
  readonly #home: string;
  readonly #prefix: string;
  readonly #id: string;
  /** What no recovery needs once the next commit is in the store. */
  #obsolete: string[] = [];
  #hasCommitted: boolean;
  #generation = 0;

  private constructor(destination: Destination, context: SinkContext<StagedReceipt>) {
    this.#context = context;
    this.#home = homeOf(destination);
    this.#prefix = `${prefixOf(destination, context.family)}${shortHash(context.lane)}-`;
    this.#id = context.receipt?.id ?? randomBytes(4).toString('hex');
    this.#hasCommitted = context.receipt !== undefined;
    this.folder = join(this.#home, `${this.#prefix}${this.#id}.partial`);
    this.work = join(this.folder, `work-${context.token}`);
  }

  static async open(destination: Destination, context: SinkContext<StagedReceipt>): Promise<Staging> {
    const staging = new Staging(destination, context);
    const { receipt, shared } = context;
    if (!receipt) {
      // Others on this machine have no business with what is bound for another.
      await mkdir(staging.#home, { recursive: true, ...(destination.site.place !== localPlace && { mode: 0o700 }) });
      await mkdir(staging.work, { recursive: true });
      await syncFolder(staging.#home);
    } else if ((await shared.records.get(staging.#recordKey)) !== undefined) {
      staging.isPublished = true;
    } else {
      for (const { name, length } of receipt.segments)
        if (((await sizeOf(join(staging.folder, name))) ?? -1) < length)
          throw lostOutput(`${destination.site.identity}, which waits in ${staging.folder},`);
      await staging.#takeOver(receipt);
    }
    return staging;
  }

  /** Goes on from these segments, or starts anew. */
  segments(earlier: readonly Segment[] = []): Segments {
    return new Segments(this.folder, earlier, `data-${this.#context.token}-${this.#generation++}`);
  }

  receiptOf(segments: Segments): StagedReceipt {
    return { id: this.#id, segments: segments.all };
  }

  discardAfterCommit(...names: string[]): void {
    this.#obsolete.push(...names);
  }

  /** It removes only what this writer knows of, because by now there may be a newer one. */
  async committed(): Promise<void> {
    if (!this.#hasCommitted) await removeAll(this.#home, this.#prefix, this.folder);
    this.#hasCommitted = true;
    for (const name of this.#obsolete.splice(0)) await remove(join(this.folder, name));
  }

  /** Once all has been published. Without the record, that could not be told from a folder that someone has removed. */
  async finish(): Promise<void> {
    const { records } = this.#context.shared;
    if (this.#hasCommitted) await records.compareAndSet(this.#recordKey, undefined, 'true', Date.now() + REMEMBERED);
    await removeAll(this.#home, this.#prefix);
  }

  /** The store may have a first commit that this writer never heard of, so only a folder with no segment goes. */
  async leave(): Promise<void> {
    const names = this.#hasCommitted ? undefined : await readdir(this.folder).catch(() => undefined);
    if (names?.every((name) => !name.startsWith('data-'))) await remove(this.folder);
  }

  get #recordKey(): string {
    return `published/${this.#prefix.slice(1)}${this.#id}`;
  }

  async #takeOver({ segments }: StagedReceipt): Promise<void> {
    const { token } = this.#context;
    await mkdir(this.work, { recursive: true });
    const writers = (await readdir(this.folder)).filter((name) => name.startsWith('work-'));
    const tokenOf = (name: string): number => Number(name.split('-')[1]);
    for (const name of writers) if (tokenOf(name) < token) await remove(join(this.folder, name));
    const names = await readdir(this.folder);
    if (names.some((name) => name.startsWith('work-') && tokenOf(name) > token))
      throw new RunningElsewhereError(`a later run of this job is writing in ${this.folder}`);
    this.#obsolete = names.filter((name) => !name.startsWith('work-') && !segments.some((kept) => kept.name === name));
    await removeAll(this.#home, this.#prefix, this.folder);
  }
}

export function forgetStaging(destination: Destination, family: string): Promise<void> {
  return removeAll(homeOf(destination), prefixOf(destination, family));
}

/** The path of a hidden file that outlasts all of an output's staging folders. */
export function keptBeside(destination: Destination, kind: string): string {
  return join(homeOf(destination), `.millrace-${shortHash(destination.site.identity)}.${kind}`);
}

/** Beside local output, so that publishing is a rename. */
function homeOf({ site, settings }: Destination): string {
  if (site.place === localPlace) return site.folder;
  return resolve(settings.staging ?? join(homedir(), '.millrace', 'staging'));
}

function prefixOf({ site }: Destination, family: string): string {
  return `.millrace-${shortHash(`${family} ${site.identity}`)}`;
}

function shortHash(text: string): string {
  return hash('sha256', text).slice(0, 10);
}

function remove(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true, maxRetries: 3 });
}

async function removeAll(home: string, prefix: string, except?: string): Promise<void> {
  const names = await readdir(home).catch((error: unknown) =>
    codeOf(error) === 'ENOENT' ? [] : Promise.reject(error),
  );
  for (const name of names) if (name.startsWith(prefix) && join(home, name) !== except) await remove(join(home, name));
}
