import { withSample } from './samples.ts';

const MOST_HISTORIES = 8;

/** They outlive a page, so that its charts are still there on the way back. The least recently used comes first. */
const histories = new Map<string, readonly { at: number }[]>();

/** Adds to the samples under a name, and returns those of the last `keptFor` milliseconds, oldest first. */
export function record<T extends { at: number }>(name: string, latest: T, keptFor: number): readonly T[] {
  const samples = withSample((histories.get(name) ?? []) as readonly T[], latest, keptFor);
  histories.delete(name);
  histories.set(name, samples);
  if (histories.size > MOST_HISTORIES) histories.delete(histories.keys().next().value!);
  return samples;
}
