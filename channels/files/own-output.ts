import { type ChannelContext, RefusedError } from 'millrace';
import { fileName } from './write/file-names.ts';
import type { Site } from './places/location.ts';

/** What each lane writes to. Its source and its sink have the same signal, and the sink is opened first. */
const outputs = new WeakMap<AbortSignal, Site>();

export function noteOutput(site: Site, { signal }: ChannelContext): void {
  outputs.set(signal, site);
}

/** A flow that took its own output for input would write each row again, perhaps without end. */
export function refuseOwnOutput(site: Site, matches: (name: string) => boolean, { signal }: ChannelContext): void {
  const output = outputs.get(signal);
  if (output?.place.identity !== site.place.identity) return;
  const path = output.folder + fileName(output.rest, 'key', 1, 0);
  if (path.startsWith(site.folder) && matches(path.slice(site.folder.length)))
    throw new RefusedError(
      `${site.show(site.rest)} matches the flow's own output, ${output.show(output.rest)}. Write to another folder, or narrow the glob`,
    );
}
