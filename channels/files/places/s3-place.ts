import { getFips, hash } from 'node:crypto';
import { open } from 'node:fs/promises';
import type { Readable } from 'node:stream';
import type { ChannelContext } from 'millrace';
import { explained } from './errors.ts';
import type { Bytes, Entry, FileEntry, Place, ResumePoint, Upload } from './place.ts';
import { Bucket, unless } from './s3-bucket.ts';

/** An upload has at most 10,000 parts, each but the last of at least 5 MiB. One request copies at most 5 GiB. */
const MAX_PARTS = 10_000;
const PART_SIZE = 8 * 1024 ** 2;
const LARGEST_COPY = 5 * 1024 ** 3;

const NOT_FOUND = 404;
const CONDITION_FAILED = 412;
const BAD_RANGE = 416;

/** Sends the bytes from `start` up to `end` as a part, and returns its tag. */
type SendPart = (
  part: { UploadId: string; PartNumber: number },
  start: number,
  end: number,
) => Promise<string | undefined>;

export class S3Place implements Place {
  readonly identity: string;
  readonly #bucket: Bucket;

  constructor(bucket: string, config: Record<string, unknown>) {
    this.identity = `s3://${bucket}/`;
    this.#bucket = new Bucket(bucket, config);
  }

  async read(path: string, context: ChannelContext, from?: ResumePoint): Promise<Bytes | undefined> {
    const range = from && { Range: `bytes=${from.offset}-`, IfMatch: from.version };
    const reply = await unless(
      from ? [NOT_FOUND, CONDITION_FAILED, BAD_RANGE] : [NOT_FOUND],
      this.#bucket.send(path, context, (s3, object, options) => s3.getObject({ ...object, ...range }, options)),
    );
    if (!reply) return from && this.read(path, context);
    const body = (reply.Body as Readable).on('error', () => {});
    context.signal.addEventListener('abort', () => body.destroy());
    const offset = reply.ContentRange ? (from?.offset ?? 0) : 0;
    const size = reply.ContentLength === undefined ? undefined : offset + reply.ContentLength;
    return { blocks: explained(body, (error) => this.#bucket.explain(path, error)), offset, size, version: reply.ETag };
  }

  async list(folder: string, context: ChannelContext): Promise<Entry[]> {
    const entries: Entry[] = [];
    let token: string | undefined;
    do {
      const request = { Bucket: this.#bucket.name, Prefix: folder, Delimiter: '/', ContinuationToken: token };
      const page = await this.#bucket.send(folder, context, (s3, _object, options) =>
        s3.listObjectsV2(request, options),
      );
      for (const { Prefix } of page.CommonPrefixes ?? [])
        entries.push({ name: Prefix!.slice(folder.length, -1), isFolder: true });
      // Consoles make a folder as an empty object of its name.
      for (const { Key, ETag, Size, LastModified } of page.Contents ?? [])
        if (Key !== folder)
          entries.push({
            name: Key!.slice(folder.length),
            version: ETag!,
            size: Size,
            modified: LastModified?.getTime(),
            move: this.#mover(Key!, ETag!, Size!),
          });
      token = page.NextContinuationToken;
    } while (token);
    return entries;
  }

  async write(path: string, context: ChannelContext, upload: Upload): Promise<boolean> {
    const bucket = this.#bucket;
    const condition = upload.replace ? {} : { IfNoneMatch: '*' };
    // Some compatible servers ignore the condition. Who may only write is told 403, and must rely on it.
    const head = (): Promise<unknown> =>
      bucket.send(path, context, (s3, object, options) => s3.headObject(object, options));
    if (!upload.replace && (await unless([403, NOT_FOUND], head()))) return false;
    const file = await open(upload.file);
    try {
      const { size } = await file.stat();
      const bytes = async (start: number, end: number): Promise<Buffer> =>
        (await file.read(Buffer.allocUnsafe(end - start), 0, end - start, start)).buffer;
      const whole = size <= PART_SIZE && (await bytes(0, size));
      const sent = whole
        ? bucket.send(path, context, (s3, object, options) =>
            s3.putObject({ ...object, ...condition, ...this.#bodyOf(whole) }, options),
          )
        : this.#inParts(path, context, { size, condition }, async (part, start, end) => {
            const body = this.#bodyOf(await bytes(start, end));
            return (
              await bucket.send(path, context, (s3, object, options) =>
                s3.uploadPart({ ...object, ...part, ...body }, options),
              )
            ).ETag;
          });
      return (await unless([CONDITION_FAILED], sent)) !== undefined;
    } finally {
      await file.close();
    }
  }

  /** A bucket with Object Lock refuses a body that has no MD5. A directory bucket takes none, and FIPS mode makes none. */
  #bodyOf(Body: Buffer): { Body: Buffer; ContentMD5?: string } {
    return this.#bucket.name.endsWith('--x-s3') || getFips()
      ? { Body }
      : { Body, ContentMD5: hash('md5', Body, 'base64') };
  }

  /** S3 has no rename. A crash may leave both objects, and moving again then writes the same copy. */
  #mover(path: string, version: string, size: number): NonNullable<FileEntry['move']> {
    const bucket = this.#bucket;
    const source = {
      CopySource: `${bucket.name}/${path.split('/').map(encodeURIComponent).join('/')}`,
      CopySourceIfMatch: version,
    };
    return async (to, context) => {
      const copied =
        size <= LARGEST_COPY
          ? bucket.send(to, context, (s3, object, options) => s3.copyObject({ ...object, ...source }, options))
          : this.#inParts(to, context, { size, condition: {} }, async (part, start, end) => {
              const request = { ...part, ...source, CopySourceRange: `bytes=${start}-${end - 1}` };
              const reply = await bucket.send(to, context, (s3, object, options) =>
                s3.uploadPartCopy({ ...object, ...request }, options),
              );
              return reply.CopyPartResult?.ETag;
            });
      if (!(await unless([NOT_FOUND, CONDITION_FAILED], copied))) return false;
      // Not every server heeds a condition on a delete.
      const deleted = bucket.send(path, context, async (s3, object, options) => {
        await s3.headObject({ ...object, IfMatch: version }, options);
        return s3.deleteObject({ ...object, IfMatch: version }, options);
      });
      return (await unless([NOT_FOUND, CONDITION_FAILED], deleted)) !== undefined;
    };
  }

  async #inParts(
    path: string,
    context: ChannelContext,
    { size, condition }: { size: number; condition: object },
    sendPart: SendPart,
  ): Promise<object> {
    const bucket = this.#bucket;
    const started = await bucket.send(path, context, (s3, object, options) =>
      s3.createMultipartUpload(object, options),
    );
    const upload = { UploadId: started.UploadId! };
    try {
      const partSize = Math.max(PART_SIZE, Math.ceil(size / MAX_PARTS));
      const Parts: { PartNumber: number; ETag: string | undefined }[] = [];
      for (let start = 0; start < size; start += partSize) {
        const PartNumber = Parts.length + 1;
        Parts.push({
          PartNumber,
          ETag: await sendPart({ ...upload, PartNumber }, start, Math.min(size, start + partSize)),
        });
      }
      return await bucket.send(path, context, (s3, object, options) =>
        s3.completeMultipartUpload({ ...object, ...upload, ...condition, MultipartUpload: { Parts } }, options),
      );
    } catch (error) {
      // Its parts would be paid for until someone removed them.
      await bucket
        .send(path, { ...context, signal: AbortSignal.timeout(5000) }, (s3, object, options) =>
          s3.abortMultipartUpload({ ...object, ...upload }, options),
        )
        .catch(() => {});
      throw error;
    }
  }
}
