import { createHash } from 'node:crypto';
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { projectFile } from './programs.ts';

const BUILDS = join(homedir(), '.cache/millrace/peers');

/** Builds a copy of bench/peers/NAME, unless the same sources were built before. Returns the copy's folder. */
export async function buildPeer(name: string, build: (folder: string) => Promise<void>): Promise<string> {
  const sources = projectFile(`bench/peers/${name}`);
  const folder = join(BUILDS, `${name}-${digestOf(sources)}`);
  const marker = join(folder, 'built');
  if (existsSync(marker)) return folder;
  console.log(`  Building ${name} in ${folder}`);
  rmSync(folder, { recursive: true, force: true });
  cpSync(sources, folder, { recursive: true });
  await build(folder);
  writeFileSync(marker, '');
  return folder;
}

function digestOf(folder: string): string {
  const hash = createHash('sha256');
  for (const name of readdirSync(folder, { recursive: true, encoding: 'utf8' }).toSorted()) {
    const path = join(folder, name);
    if (statSync(path).isFile()) hash.update(name).update(readFileSync(path));
  }
  return hash.digest('hex').slice(0, 12);
}
