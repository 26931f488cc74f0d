import { useRef } from 'preact/hooks';
import { withSample } from './samples.ts';

/** The values that a component has been given over the last `keptFor` milliseconds, oldest first. */
export function useSamples<T extends { at: number }>(latest: T | undefined, keptFor: number): readonly T[] {
  const samples = useRef<readonly T[]>([]);
  samples.current = latest ? withSample(samples.current, latest, keptFor) : [];
  return samples.current;
}
