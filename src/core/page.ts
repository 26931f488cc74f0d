import type { Page, Source } from './channel.ts';
import { FatalError } from './errors.ts';
import type { SourceKey } from './origin.ts';

/** How long a finite read waits when its source has nothing for now. */
export const IDLE_WAIT = 100;

export function isSource(value: unknown): value is Source<unknown> {
  return typeof (value as Partial<Source<unknown>> | null | undefined)?.openReader === 'function';
}

export function placeIn(source: Source<unknown>, key: SourceKey): string {
  return source.place?.(key) ?? `${source.identity} record ${key}`;
}

/** Good and bad ones. */
export function recordsIn({ values, bad }: Page<unknown>): number {
  return values.length + (bad?.length ?? 0);
}

export function checkKeys({ keys, values, bad }: Page<unknown>, { identity }: Source<unknown>): void {
  if (keys ? keys.length !== values.length : bad?.length)
    throw new FatalError(`${identity} gave a page that lacks a key for each of its values`);
}
