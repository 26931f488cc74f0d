import { lstatSync, statSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { RefusedError } from '../core/errors.ts';
import { option } from '../core/options.ts';
import { ownManifest } from './own-package.ts';
import { projectFiles } from './project-files.ts';

export interface NewProject {
  /** Its absolute path. */
  folder: string;
  /** What has been written, by paths within the folder. */
  files: string[];
}

/** Makes a small project that depends on a copy of this very Millrace. If any of its files is there already, it writes none. */
export async function initProject(path: string = '.'): Promise<NewProject> {
  const folder = resolve(option.text(path, 'the folder of the project'));
  const makers = projectFiles(await ownManifest());
  const files = Object.keys(makers);
  for (const file of files) refuseFileOnTheWay(dirname(join(folder, file)));
  const taken = files.filter((file) => lstatSync(join(folder, file), { throwIfNoEntry: false }));
  if (taken.length > 0)
    throw new RefusedError(`${folder} already has ${taken.join(', ')}, so nothing was written. Name a new folder`);

  const contents = await Promise.all(Object.values(makers).map(async (make) => make()));
  for (const [index, file] of files.entries()) {
    await mkdir(dirname(join(folder, file)), { recursive: true });
    await writeFile(join(folder, file), contents[index]!, { flag: 'wx' });
  }
  return { folder, files };
}

function refuseFileOnTheWay(folder: string): void {
  if (dirname(folder) !== folder) refuseFileOnTheWay(dirname(folder));
  if (statSync(folder, { throwIfNoEntry: false })?.isDirectory() === false)
    throw new RefusedError(`${folder} is a file, but the project needs a folder there. Name a new folder`);
}
