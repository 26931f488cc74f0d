import { HELD, type StageContext, type StageState } from '../../core/component.ts';

/** Contexts for parts of one stage that each hold messages, ask for chunks and may be full, and know nothing of the others. */
export function shareStage(context: StageContext): (name: string) => StageContext {
  const wakes = new Map<string, number | undefined>();
  const fullness: (() => boolean)[] = [];
  context.holdInput(() => fullness.some((isFull) => isFull()));
  return (name) => ({
    ...context,
    state: holdingUnder(`${HELD}${name}/`, context.state),
    holdInput: (isFull) => void fullness.push(isFull),
    wakeAt(time) {
      wakes.set(name, time);
      const times = [...wakes.values()].filter((wake) => wake !== undefined);
      context.wakeAt(times.length > 0 ? Math.min(...times) : undefined);
    },
  });
}

function holdingUnder(prefix: string, state: StageState): StageState {
  const inner = (key: string): string => (key.startsWith(HELD) ? prefix + key.slice(HELD.length) : key);
  const outer = (key: string): string => (key.startsWith(prefix) ? HELD + key.slice(prefix.length) : key);
  return {
    get: (keys) => state.get(keys.map(inner)),
    scan: async <V>(from: string, to: string, limit: number) =>
      (await state.scan<V>(inner(from), inner(to), limit)).map((entry) => ({ ...entry, key: outer(entry.key) })),
    set: (ledger, key, value) => state.set(ledger, inner(key), value),
    delete: (ledger, key) => state.delete(ledger, inner(key)),
  };
}
