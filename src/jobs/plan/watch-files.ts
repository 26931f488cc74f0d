import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Source } from '../../core/channel.ts';
import { inputsOf } from '../../core/plan.ts';
import type { JobPlan } from './job-plan.ts';

/** The local files or folders that a source reads, if it says so. */
export function pathsOf(source: Source<unknown>): string[] {
  return (source as { paths?: string[] }).paths ?? [];
}

/** Returns a function that gives the identities of the plan's sources whose files have been made, changed or moved since. */
export function watchFiles({ previews }: JobPlan): () => string[] {
  const sources = [...previews.values()].flatMap(inputsOf).flatMap(({ source }) => (source.fingerprint ? source : []));
  const look = (source: Source<unknown>): string =>
    pathsOf(source)
      .map((path) => signatureOf(path, true))
      .join();
  const before = sources.map(look);
  return () => sources.flatMap((source, index) => (look(source) === before[index] ? [] : source.identity));
}

/** Empty if nothing can be seen at the path. */
function signatureOf(path: string, withEntries: boolean): string {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    const entries = withEntries && stats?.isDirectory() ? readdirSync(path) : [];
    const own = stats ? `${stats.ino} ${stats.size} ${stats.ctimeMs}` : '';
    return own + entries.map((name) => signatureOf(join(path, name), false)).join();
  } catch {
    return '';
  }
}
