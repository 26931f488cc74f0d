import fc from 'fast-check';

export const STORES = ['sqlite', 'postgres', 'mongodb'] as const;
export const TABLES = ['sqlite', 'postgres', 'mariadb', 'mysql', 'mongodb'] as const;
export const SINKS = [...TABLES, 'file', 'rolled', 'results', 'queue'] as const;
export const SHAPES = ['load', 'split', 'groups', 'polling', 'plan', 'partitions'] as const;
/** Besides kills, which every case has. */
export const FAULTS = ['pause', 'cut', 'full-disk', 'restart'] as const;

export type Sink = (typeof SINKS)[number];
export type Shape = (typeof SHAPES)[number];
export type Fault = (typeof FAULTS)[number];

/** What cases are made of. */
export interface Choice {
  stores: readonly (typeof STORES)[number][];
  sinks: readonly Sink[];
  shapes: readonly Shape[];
  faults: readonly Fault[];
}

export const EVERYTHING: Choice = { stores: STORES, sinks: SINKS, shapes: SHAPES, faults: FAULTS };

/** When a fault strikes a process. */
export interface Moment {
  /** After this many calls of the flow's function, and `delay` milliseconds more. */
  calls: number;
  delay: number;
  /** Or after this long without a call, where none is to be expected: while it recovers or finishes. */
  silence: number;
  aimsAtRecovery: boolean;
  /** For the fault's own choices. */
  dice: number;
}

export interface Case {
  number: number;
  store: Choice['stores'][number];
  sink: Sink;
  shape: Shape;
  chunk: number;
  atomic: boolean;
  /** One for each process. That which follows them is left alone. */
  strikes: { fault: Fault | 'kill'; moment: Moment }[];
}

export const isTable = (sink: Sink): boolean => TABLES.some((table) => table === sink);

export const isServer = (kind: Sink): kind is 'postgres' | 'mariadb' | 'mysql' | 'mongodb' =>
  isTable(kind) && kind !== 'sqlite';

const moments: fc.Arbitrary<Moment> = fc.record({
  calls: fc.integer({ min: 1, max: 400 }),
  delay: fc.nat(15),
  silence: fc.nat(120),
  aimsAtRecovery: fc.nat(9).map((digit) => digit === 0),
  dice: fc.nat(),
});

/** It depends only on the arguments. Sinks and stores take turns, so that every pair comes before any comes twice. */
export function caseOf(seed: number, number: number, { stores, sinks, shapes, faults }: Choice): Case {
  const draw = <T>(arbitrary: fc.Arbitrary<T>): T =>
    fc.sample(fc.noBias(arbitrary), { seed, numRuns: number + 1 })[number]!;
  const sink = sinks[number % sinks.length]!;
  const store = stores[((number % sinks.length) + Math.floor(number / sinks.length)) % stores.length]!;
  const isOnDisk = store === 'sqlite' || ['sqlite', 'file', 'rolled'].includes(sink);
  const possible = faults.filter(
    (fault) => fault === 'pause' || (fault === 'full-disk' ? isOnDisk : isServer(store) || isServer(sink)),
  );
  const { planned, order, ...drawn } = draw(
    fc.record({
      // A polling job keeps back its last rolled file.
      shape: fc.constantFrom(...shapes.filter((shape) => shape !== 'polling' || sink !== 'rolled')),
      chunk: fc.constantFrom(20, 50, 100),
      atomic: fc.nat(4).map((digit) => digit === 0),
      planned: fc.array(moments, { minLength: 40, maxLength: 40 }),
      order: fc.shuffledSubarray(turnsOf(possible), { minLength: TURNS }),
    }),
  );
  const strikes = planned.map((moment, index) => ({ fault: order[index] ?? ('kill' as const), moment }));
  return { ...drawn, number, store, sink, atomic: drawn.atomic && isTable(sink) && drawn.shape !== 'polling', strikes };
}

const TURNS = 10;

/** What the first processes of a case meet, in some order. */
function turnsOf(faults: Fault[]): (Fault | 'kill')[] {
  return Array.from({ length: TURNS }, (_, index) => faults[index] ?? 'kill');
}

export function describeCase({ number, store, sink, shape, atomic }: Case): string {
  return `case ${number}: ${shape} into ${atomic ? 'atomic ' : ''}${sink}, on the ${store} store`;
}
