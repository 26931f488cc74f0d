import { posix } from 'node:path';
import { FatalError, type Part, type PartitionContext } from 'millrace';
import type { Input } from './input-file.ts';
import { type Listed, listFiles } from './listing.ts';

/** Some files of a glob. The versions tell when a finished partition's files must be looked at again. */
export type FileSet = { name: string; version: string }[];

/** More files than this share partitions, unless a count is given. */
const MOST_ALONE = 1000;

/**
 * Gives each file a partition with its name, or with a count, gives each partition neighbouring files of about one
 * size in all. Files that have come since the plan was made get further partitions.
 */
export async function shareFiles(input: Input, count: number | undefined, context: PartitionContext): Promise<Part[]> {
  const listed = await listFiles(input, context);
  const { earlier = [] } = context;
  if (listed.length + earlier.length === 0) throw new FatalError(`no file matches ${input.site.identity}`);
  const versions = new Map(listed.map(({ name, entry }) => [name, entry.version]));
  const kept = earlier.map((part) => ({
    ...part,
    data: (part.data as FileSet).map(({ name, version }) => ({ name, version: versions.get(name) ?? version })),
  }));
  const planned = new Set(earlier.flatMap(({ members }) => members!));
  const added = listed.filter(({ name }) => !planned.has(name));
  if (count !== undefined || listed.length > MOST_ALONE)
    return [...kept, ...neighbours(added, earlier.length > 0 ? 1 : (count ?? MOST_ALONE)).map(partOf)];

  // Ids go into names, on disks that may ignore case.
  const taken = new Set(earlier.map(({ id }) => id?.toLowerCase()));
  const alone = added.map((file) => {
    const stem = posix.basename(file.name).replace(/(?:\.[^.]+)?(?:\.gz)?$/i, '');
    let id = stem;
    for (let ordinal = 2; taken.has(id.toLowerCase()); ordinal++) id = `${stem}-${ordinal}`;
    taken.add(id.toLowerCase());
    return { ...partOf([file]), id };
  });
  return [...kept, ...alone];
}

function neighbours(files: readonly Listed[], count: number): Listed[][] {
  const sizeOf = ({ entry }: Listed): number => entry.size || 1;
  const sets: Listed[][] = [];
  let left = files.reduce((sum, file) => sum + sizeOf(file), 0);
  let room = 0;
  for (const [index, file] of files.entries()) {
    const setsLeft = count - sets.length;
    if (sets.length === 0 || (setsLeft > 0 && (room < sizeOf(file) / 2 || files.length - index <= setsLeft))) {
      sets.push([]);
      room = left / setsLeft;
    }
    sets.at(-1)!.push(file);
    room -= sizeOf(file);
    left -= sizeOf(file);
  }
  return sets;
}

function partOf(files: Listed[]): Part {
  const members = files.map(({ name }) => name);
  return {
    data: files.map(({ name, entry }) => ({ name, version: entry.version })) satisfies FileSet,
    members,
    description: members.length === 1 ? members[0]! : `${members[0]} to ${members.at(-1)}`,
  };
}
