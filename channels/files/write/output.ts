import type { FileSettings } from '../file-options.ts';
import type { RecordWriter } from '../format.ts';
import type { Site } from '../places/location.ts';

/** What a sink writes, and how. */
export interface Output<T = unknown> {
  readonly site: Site;
  readonly settings: FileSettings;
  readonly writer: RecordWriter<T, unknown>;
  /** Set if it takes rows that are replayed after the job has completed. */
  readonly isSupplement?: true;
}

export function isGzipped({ site, settings }: Pick<Output, 'site' | 'settings'>): boolean {
  return settings.gzip ?? /\.gz$/i.test(site.rest);
}

export async function gzipped(bytes: Buffer): Promise<Buffer> {
  return (await import('node:zlib')).gzipSync(bytes);
}
