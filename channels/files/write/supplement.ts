import type { Sink, Writer } from 'millrace';
import { isShared, stemOf } from '../companions.ts';
import { standardStreams } from '../places/pipe.ts';
import type { Output } from './output.ts';

/** A published file may have been taken already, so rows that are replayed later go to one beside it. */
export function outputBeside<T>(output: Output<T>, label: string): Output<T> {
  const { site, settings } = output;
  if (site.place === standardStreams) return output;
  const labelled = (name: string): string => `${stemOf(name)}.${label}${name.slice(stemOf(name).length)}`;
  const own = (companion: string): string => (isShared(companion) ? labelled(companion) : companion);
  const { checksum, ready } = settings;
  const rest = labelled(site.rest);
  return {
    ...output,
    site: { ...site, rest, identity: site.place.identity + site.folder + rest },
    settings: {
      ...settings,
      checksum: checksum && own(checksum),
      ready: ready?.marker ? { ...ready, marker: own(ready.marker) } : ready,
    },
  };
}

/** Opens the writer at its first row, so that a replay which doesn't reach the sink leaves no empty file. */
export function onlyWithRows<T>(open: Sink<T>['openWriter']): Sink<T>['openWriter'] {
  return async (context) => {
    if (context.receipt !== undefined) return open(context);
    let writer: Writer<T> | undefined;
    let hasRows = false;
    return {
      async commit(rows, sequence) {
        const receipt = await (writer ??= await open(context)).commit(rows, sequence);
        hasRows = true;
        return receipt;
      },
      committed: (receipt) => writer!.committed?.(receipt),
      close: (complete) => writer?.close(complete && hasRows),
    };
  };
}
