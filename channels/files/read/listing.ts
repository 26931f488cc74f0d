import { isAbsolute, posix } from 'node:path';
import { type ChannelContext, FatalError, RefusedError } from 'millrace';
import { companionOf, companionTemplates } from '../companions.ts';
import { refuseOwnOutput } from '../own-output.ts';
import type { FileEntry } from '../places/place.ts';
import { versionAt } from './download.ts';
import type { Input } from './input-file.ts';

/** A link may lead round in a circle. */
const DEEPEST = 32;

/** So many files are sooner asked for by name than listed. */
const FEW = 16;

/** A file that a glob matches. Its name counts from the site's folder. */
export interface Listed {
  name: string;
  entry: FileEntry;
  /** In the order of `companionTemplates`. */
  companions: { name: string; entry: FileEntry | undefined }[];
}

export class MissingFolderError extends FatalError {}

/** The path of a folder that was named from the site's on. */
export function folderAt({ site }: Input, name: string): string {
  // The paths of some places, such as S3, don't start with a slash.
  const root = site.folder.startsWith('/') ? name : name.replace(/^\//, '');
  return isAbsolute(name) ? posix.join(root, '/') : posix.join(site.folder, name, '/');
}

/** The files that the site's glob matches, in any case, by name. Hidden files and companions are none of them. */
export async function listFiles(input: Input, context: ChannelContext): Promise<Listed[]> {
  const { site, settings } = input;
  const { place, folder, rest } = site;
  if (!place.list) throw new RefusedError(`${site.show(rest)} is a glob, but its place can't list files`);
  const { default: picomatch } = await import('picomatch');
  // Brackets of this kind are common in names, and rare in globs.
  const matcher = (glob: string): ((name: string) => boolean) =>
    picomatch(glob.replaceAll(/[()]/g, '\\$&'), { nocase: true, nonegate: true, flags: 'is' });
  const segments = rest.split('/');
  const anyDepth = segments.indexOf('**');
  const steps = segments.slice(0, anyDepth).map(matcher);
  const movedTo = Object.values(settings.moveTo ?? {}).map((name) => name && folderAt(input, name));
  const matches = matcher(rest);
  const isMoved = (name: string): boolean =>
    movedTo.some((path) => path?.startsWith(folder) && (folder + name).startsWith(path));
  refuseOwnOutput(site, (name) => matches(name) && !isMoved(name), context);
  const found = new Map<string, FileEntry>();

  async function walk(prefix: string, depth: number): Promise<void> {
    if (depth > DEEPEST) throw new FatalError(`${site.show(prefix)} lies more than ${DEEPEST} folders deep`);
    const entries = await place.list!(folder + prefix, context);
    if (!entries && depth === 0) throw new MissingFolderError(`there is no folder ${place.identity}${folder}`);
    for (const entry of entries ?? []) {
      const name = prefix + entry.name;
      if (!entry.isFolder) found.set(name, entry);
      else if (isMoved(`${name}/`)) continue;
      else if (steps[depth]?.(entry.name) ?? (anyDepth >= 0 && !entry.name.startsWith('.')))
        await walk(`${name}/`, depth + 1);
    }
  }
  // With a partition for each file, listing the folder for each would take quadratic time.
  if (input.only && input.only.size <= FEW) {
    for (const name of input.only) {
      const version = await versionAt(place, folder + name, context);
      if (version !== undefined) found.set(name, { name, version });
    }
  } else await walk('', 0);

  const templates = companionTemplates(settings);
  const isCompanion = templates.map((template) => matcher(`**/${template.replaceAll(/\{\w+\}/g, '*')}`));
  return [...found.keys()]
    .filter((name) => (input.only?.has(name) ?? true) && matches(name) && !isCompanion.some((test) => test(name)))
    .toSorted()
    .map((name) => ({
      name,
      entry: found.get(name)!,
      companions: templates
        .map((template) => companionOf(name, template))
        .map((companion) => ({ name: companion, entry: found.get(companion) })),
    }));
}

/** Changes when the file or a companion does. */
export function signatureOf({ entry, companions }: Listed): string {
  return JSON.stringify([entry.version, ...companions.map((companion) => companion.entry?.version)]);
}
