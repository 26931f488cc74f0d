import { type ChannelContext, FatalError, type SourceContext } from 'millrace';
import { closerOf } from '../../closer.ts';
import { companionOf, isShared } from '../companions.ts';
import type { FileSettings } from '../file-options.ts';
import type { FileFormat } from '../format.ts';
import { ChangedFileError } from '../places/errors.ts';
import { localPlace } from '../places/local.ts';
import type { Site } from '../places/location.ts';
import { standardStreams } from '../places/pipe.ts';
import { Spool } from '../places/spool.ts';
import { type TextMark, TextStream } from '../text-stream.ts';
import { checksumIn } from './checksum.ts';
import { contentOf } from './content.ts';
import { type Anchor, DecodedText } from './decoded-text.ts';
import { CLOSED, digestOf, type Download, download } from './download.ts';

/** What a source reads, and how. */
export interface Input<T = unknown> {
  readonly site: Site;
  readonly settings: FileSettings;
  readonly format: Omit<FileFormat<T, unknown, unknown>, 'write'>;
  /** For a partition: its stretch of the one file, or the names of its files among those of the glob. */
  readonly stretch?: Stretch;
  readonly only?: ReadonlySet<string>;
}

/** Whole records of one version of a file, which has passed its checks. */
export interface Stretch {
  version: string | undefined;
  /** A digest of what stands before the file's first record, such as the names of its columns. */
  head: string;
  start: TextMark & { learned: unknown };
  /** In characters. */
  length: number;
  isLast: boolean;
}

export class MissingFileError extends FatalError {}

/** One version of one file, which can be gone through several times. It must be closed. */
export class InputFile<T> {
  /** For people. */
  readonly name: string;
  /** Known once it has been opened, if the place tells. */
  version: string | undefined;
  readonly #input: Input<T>;
  readonly #nameInSite: string;
  readonly #context: ChannelContext;
  readonly #closer: AbortController;
  /** A remote file that is checked before it is read is fetched once, so that both see the same bytes. */
  #copy: { spool: Spool; of: Download } | undefined;
  #isChecked = false;

  /** With a `version`, any other counts as a change. */
  constructor(input: Input<T>, name: string, context: ChannelContext, version?: string) {
    this.name = input.site.show(name);
    this.version = version ?? input.stretch?.version;
    this.#input = input;
    this.#nameInSite = name;
    this.#closer = closerOf(context.signal);
    this.#context = { ...context, signal: this.#closer.signal };
  }

  /** Of its bytes as they lie. */
  async digest(algorithm?: string): Promise<string> {
    return digestOf((await this.#bytes({ keep: true })).blocks, algorithm);
  }

  /** Of its text, as a reader's last mark has it. */
  async fingerprint(): Promise<string> {
    this.#isChecked = true;
    const text = await this.text();
    await text.skipTo(Infinity);
    return text.mark.digest;
  }

  /** Throws if its checksum or its control totals are wrong. */
  async check(context: SourceContext): Promise<void> {
    const { settings, format, stretch } = this.#input;
    this.#isChecked = settings.checksum !== undefined || format.verify !== undefined;
    if (stretch) return;
    if (settings.checksum !== undefined) await this.#checkSum(settings.checksum);
    if (format.verify) await format.verify(await this.#textOf(await this.#bytes({ keep: true })), context);
  }

  /** From its start, or from a mark, provided that the text before that is the same. */
  async text(mark?: TextMark): Promise<TextStream> {
    const { stretch } = this.#input;
    if (!stretch) return this.#textFrom(mark);
    const text = await this.#textFrom(stretch.start);
    text.narrow(stretch);
    if (mark) await text.resume(mark);
    return text;
  }

  close(): void {
    this.#closer.abort(CLOSED);
  }

  async #textFrom(mark: TextMark | undefined): Promise<TextStream> {
    const anchor = mark?.shortcut?.anchor;
    const bytes = await this.#bytes({ keep: false, anchor });
    const text = await this.#textOf(bytes, bytes.offset > 0 ? anchor : undefined);
    if (mark) await text.resume(mark);
    return text;
  }

  async #bytes({ keep, anchor }: { keep: boolean; anchor?: Anchor | undefined }): Promise<Download> {
    if (this.#copy) return { ...this.#copy.of, blocks: this.#copy.spool.replay() };
    const { place, folder } = this.#input.site;
    const path = folder + this.#nameInSite;
    const bytes = await download(
      place,
      path,
      this.#context,
      anchor && { offset: anchor.byte, version: anchor.version },
    );
    if (!bytes) throw new MissingFileError(this.#input.site.missing(this.#nameInSite));
    this.version ||= bytes.version;
    if (bytes.version !== undefined && bytes.version !== this.version) throw new ChangedFileError(this.name);
    if (!keep || place === localPlace || place === standardStreams) return bytes;
    const spool = new Spool(bytes.blocks);
    this.#closer.signal.addEventListener('abort', () => void spool.close().catch(() => {}));
    this.#copy = { spool, of: bytes };
    return this.#bytes({ keep });
  }

  async #textOf(bytes: Download, anchor?: Anchor): Promise<TextStream> {
    const content = await contentOf(bytes, this.name, this.#closer.signal);
    if (bytes.mayBeCut && !content.isGzipped && !this.#isChecked)
      throw new FatalError(
        `${this.name} is sent with no length and no mark at its end, so a cut-off download would pass for the whole. Fetch it gzipped, or check it with the option checksum or a trailer`,
      );
    if (!anchor) this.#input.format.checkStart?.(content.start, this.name);
    return new TextStream(this.name, await DecodedText.open(content, this.#input.settings.encoding, anchor));
  }

  async #checkSum(template: string): Promise<void> {
    const { site, settings, format } = this.#input;
    const plain = { site, settings: { ...settings, encoding: 'utf-8' }, format: { read: format.read } };
    const sums = new InputFile(plain, companionOf(this.#nameInSite, template), this.#context);
    sums.#isChecked = true;
    const expected = await sums
      .text()
      .then((text) => checksumIn(text, this.#nameInSite, !isShared(template)))
      .finally(() => sums.close());
    const found = await this.digest(expected.algorithm);
    if (found !== expected.digest)
      throw new FatalError(
        `${this.name} is cut off or damaged: its ${expected.algorithm} is ${found}, but ${sums.name} says ${expected.digest}`,
      );
  }
}
