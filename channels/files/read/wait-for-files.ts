import { type ChannelContext, FatalError, systemClock } from 'millrace';
import { formatDuration, sleep } from 'millrace/kit';
import { companionOf, companionTemplates } from '../companions.ts';
import { versionAt } from './download.ts';
import type { Input } from './input-file.ts';
import { listFiles, MissingFolderError, signatureOf } from './listing.ts';
import { Stillness } from './stillness.ts';

const LOOK_EVERY = { first: 50, longest: 5000 };

interface Look {
  /** What has yet to appear. */
  missing: string | undefined;
  files: [name: string, signature: string][];
}

/** Waits until there is a file, and all that there are show the signs that `ready` asks for. */
export async function waitForFiles(input: Input, context: ChannelContext): Promise<void> {
  const { site, settings } = input;
  if (!settings.ready) return;
  const { stableFor = 0, timeout } = settings.ready;
  const stillness = new Stillness();
  const startedAt = performance.now();
  let said: string | undefined;
  for (let pause = LOOK_EVERY.first; ; pause = Math.min(pause * 1.5, LOOK_EVERY.longest)) {
    const { missing, files } = await (site.isGlob ? lookAtGlob : lookAtFile)(input, context);
    const now = performance.now();
    stillness.observe(files, now);
    const [changing] = files.find(([name]) => now - stillness.since(name) < stableFor) ?? [];
    if (missing === undefined && changing === undefined) return;
    const awaited =
      missing === undefined ? `${site.show(changing!)} to stop changing` : `${site.show(missing)} to appear`;
    if (now - startedAt >= timeout)
      throw new FatalError(
        `waited ${formatDuration(timeout)} for ${awaited}, which is ready.timeout. Run again to wait on`,
      );
    if (awaited !== said) context.log.info(`waiting for ${(said = awaited)}`);
    await sleep(systemClock, Math.min(pause, startedAt + timeout - now), context.signal);
  }
}

async function lookAtFile({ site: { place, folder, rest }, settings }: Input, context: ChannelContext): Promise<Look> {
  const versions: string[] = [];
  for (const name of [...companionTemplates(settings).map((template) => companionOf(rest, template)), rest]) {
    const version = await versionAt(place, folder + name, context);
    if (version === undefined) return { missing: name, files: [] };
    versions.push(version);
  }
  return { missing: undefined, files: [[rest, versions.join()]] };
}

async function lookAtGlob(input: Input, context: ChannelContext): Promise<Look> {
  const listed = await listFiles(input, context).catch((error: unknown) =>
    error instanceof MissingFolderError ? [] : Promise.reject(error),
  );
  const companion = listed.flatMap(({ companions }) => companions).find(({ entry }) => !entry);
  return {
    missing: listed.length === 0 ? input.site.rest : companion?.name,
    files: listed.map((file) => [file.name, signatureOf(file)]),
  };
}
