import { type ChannelContext, type FileLine, RefusedError, type Source, type SourceKey } from 'millrace';
import { localPlace } from '../places/local.ts';
import { lineOfKey, placeOfKey } from '../record-key.ts';
import { partsOfKey } from './file-pages.ts';
import type { FileSet } from './file-sets.ts';
import { globFingerprint, GlobReader, joinFingerprints } from './glob-reader.ts';
import type { Input, Stretch } from './input-file.ts';
import { fingerprintOf, singleReader } from './single-reader.ts';
import type { Cut } from './stretches.ts';
import { waitForFiles } from './wait-for-files.ts';

/** One file or those of a glob, read once; or under `poll`, a folder that files keep coming to. */
export function fileSource<T>(whole: Input<T>): Source<T> {
  const { site, settings } = whole;

  function inputFor({ part }: ChannelContext): Input<T> {
    if (part === undefined) return whole;
    return site.isGlob
      ? { ...whole, only: new Set((part as FileSet).map(({ name }) => name)) }
      : { ...whole, stretch: part as Stretch };
  }

  function locate(given: SourceKey): FileLine {
    const { key, name = site.rest } = partsOfKey(given);
    return { file: site.show(name), line: lineOfKey(key) };
  }

  return {
    identity: site.identity,
    ...(site.place === localPlace && { paths: [site.folder + (site.isGlob ? '' : site.rest)] }),
    locate,

    place(key) {
      const { file, line } = locate(key);
      // A file that fails as a whole has no line.
      return line === 0 ? file : `${file} ${placeOfKey(partsOfKey(key).key)}`;
    },

    async openReader(context, position) {
      const input = inputFor(context);
      const name = site.show(site.rest);
      if (context.polling && !site.isGlob)
        throw new RefusedError(
          `${name} is a file, which has an end. Use read() for it, or give poll() a glob such as inbox/*.csv`,
        );
      if (context.polling)
        return (await import('./inbox/inbox-reader.ts')).InboxReader.open(input, context, position as never);
      if (settings.moveTo)
        throw new RefusedError(
          `only poll() moves files. To take what ${name} has now and then end, run it with --drain`,
        );
      if (context.part === undefined) await waitForFiles(input, context);
      return site.isGlob
        ? GlobReader.open(input, context, position as never)
        : singleReader(input, context, position as never);
    },

    async partition(count, context) {
      if (context.range !== undefined)
        throw new RefusedError(
          `${site.show(site.rest)} is in no order of ${context.range}, so it has no ranges of it. Use partitions: { hash: '${context.range}' }`,
        );
      await waitForFiles(whole, context);
      return site.isGlob
        ? (await import('./file-sets.ts')).shareFiles(whole, count, context)
        : (await import('./stretches.ts')).cutFile(whole, count ?? context.threads, context);
    },

    fingerprintOfParts: (parts, fingerprints) =>
      site.isGlob
        ? fingerprints.reduce((all, each = '0') => joinFingerprints(all!, each), '0')
        : (parts.at(-1)!.data as Cut).fingerprint,

    async fingerprint(context) {
      const input = inputFor(context);
      if (context.part === undefined) await waitForFiles(input, context);
      return site.isGlob ? globFingerprint(input, context) : fingerprintOf(input, site.rest, context);
    },
  };
}
