import { exec } from 'node:child_process';
import { cp, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { FatalError, messageOf } from '../core/errors.ts';

export interface Manifest {
  version: string;
  files: string[];
  engines: Record<string, string>;
  dependencies: Record<string, string>;
  devDependencies: Record<string, string>;
}

/** A file of the package that is running, whose bundles all lie in `dist`. */
export function ownFile(path: string): string {
  return fileURLToPath(new URL(`../${path}`, import.meta.url));
}

export async function ownManifest(): Promise<Manifest> {
  return JSON.parse(await readFile(ownFile('package.json'), 'utf8')) as Manifest;
}

/** The package that is running, as a tarball. A copy without scripts is packed, since `prepare` works only in a checkout. */
export async function packOwnPackage(manifest: Manifest): Promise<Buffer> {
  const copy = await mkdtemp(join(tmpdir(), 'millrace-pack-'));
  try {
    for (const path of [...manifest.files, 'README.md', 'LICENSE'])
      await cp(ownFile(path), join(copy, path), { recursive: true });
    await writeFile(join(copy, 'package.json'), JSON.stringify({ ...manifest, scripts: undefined }, undefined, 2));
    // On Windows npm is a batch file, which takes a shell. The options overrule those of an npm that has started us.
    await promisify(exec)('npm pack --pack-destination=. --loglevel=error --no-update-notifier', { cwd: copy });
    return await readFile(join(copy, `millrace-${manifest.version}.tgz`));
  } catch (error) {
    throw new FatalError(`Millrace can't be packed for the project: ${messageOf(error).trim()}`, { cause: error });
  } finally {
    await rm(copy, { recursive: true, force: true });
  }
}
