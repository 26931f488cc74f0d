import { type ChannelContext, RefusedError } from 'millrace';
import { kindOf, messageOf } from 'millrace/kit';
import { companionOf, companionTemplates, isShared, stemOf } from '../../companions.ts';
import { digestAt } from '../download.ts';
import type { Input } from '../input-file.ts';
import { folderAt, type Listed } from '../listing.ts';

export function checkMoves(input: Input): void {
  const { site, settings } = input;
  if (Object.values(settings.moveTo ?? {}).some((name) => name && folderAt(input, name) === folderAt(input, '.')))
    throw new RefusedError(`moveTo must name other folders than the one that ${site.show(site.rest)} watches`);
}

/**
 * Moves a file and its own companions to a folder, and returns its new path if the file has gone. A name there that holds
 * another file is left to it. The marker goes first, so that no crash leaves it to vouch for the next file of that name.
 */
export async function moveAway(
  input: Input,
  { name, entry, companions }: Listed,
  { folder, digest }: { folder: string; digest: string },
  context: ChannelContext,
): Promise<string | undefined> {
  const { site, settings } = input;
  try {
    if (!entry.move) throw new Error("its place can't move it");
    const plain = folderAt(input, folder) + name;
    const isFree = [undefined, digest].includes(await digestAt(site.place, plain, context));
    const stem = stemOf(plain);
    const to = isFree ? plain : `${stem}.${digest.slice(0, 12)}${plain.slice(stem.length)}`;
    for (const [index, template] of [...companionTemplates(settings).entries()].toReversed())
      if (!isShared(template)) await companions[index]!.entry?.move?.(companionOf(to, template), context);
    return (await entry.move(to, context)) ? to : undefined;
  } catch (error) {
    if (kindOf(error) === 'outage' || context.signal.aborted) throw error;
    context.log.error(`${site.show(name)} stays where it is, as it can't be moved to ${folder}: ${messageOf(error)}`);
    return undefined;
  }
}
