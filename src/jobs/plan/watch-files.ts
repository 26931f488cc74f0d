import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { Source } from '../../core/channel.ts';
import { inputsOf } from '../../core/plan.ts';
import type { JobPlan } from './job-plan.ts';

/** The local files or folders that a source reads, if it says so. */
export function pathsOf(source: Source<unknown>): string[] {
  return (source as { paths?: string[] }).paths ?? [];
}

/** Returns a function that gives the identities of the plan's sources whose files have been made, changed or moved since. */
export async function watchFiles({ previews }: JobPlan): Promise<() => Promise<string[]>> {
  const sources = [...previews.values()].flatMap(inputsOf).flatMap(({ source }) => (source.fingerprint ? source : []));
  const look = (): Promise<string[]> =>
    Promise.all(sources.map(async (source) => (await Promise.all(pathsOf(source).map(signatureOf))).join()));
  const before = await look();
  return async () => (await look()).flatMap((now, index) => (now === before[index] ? [] : sources[index]!.identity));
}

/** Empty if there is nothing at the path. */
export async function signatureOf(path: string): Promise<string> {
  const names = await readdir(path).catch(() => []);
  const each = [path, ...names.map((name) => join(path, name))].map((file) =>
    stat(file, { bigint: true }).then(
      ({ ino, size, ctimeNs }) => `${ino} ${size} ${ctimeNs}`,
      () => '',
    ),
  );
  return (await Promise.all(each)).join();
}
