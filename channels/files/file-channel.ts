import type { Sink, Source } from 'millrace';
import type { FileSettings } from './file-options.ts';
import type { FileFormat } from './format.ts';
import { type Location, siteOf } from './places/location.ts';
import { fileSource } from './read/file-source.ts';
import { fileSink } from './write/file-sink.ts';

export { type FileOptions, fileOptions, type FileSettings } from './file-options.ts';
export type { Location } from './places/location.ts';

/** Files that give messages of the type `Read`, and take ones of the type `Written`. */
export type FileChannel<Read, Written = Read> = Source<Read> & Sink<Written>;

/** Joins a format to a location. `label` names the function that the user called, such as `csv()`. */
export function fileChannel<T, Learned, State>(
  location: Location,
  label: string,
  settings: FileSettings,
  format: FileFormat<T, Learned, State>,
): FileChannel<T> {
  const site = siteOf(location, `the first argument of ${label}`);
  return Object.assign(
    fileSource({ site, settings, format: format as FileFormat<T, unknown, State> }),
    fileSink({ site, settings, writer: format.write }),
  );
}
