// What job.js must give, worked out with arrays.
import { type Case, isTable, type Shape } from './cases.ts';

export interface Row {
  id: number;
  value: number;
}

export interface Outcome {
  /** By the name of the table, folder, collection or queue. */
  outputs: Record<string, Row[]>;
  /** The ids of their messages. */
  deadLetters: number[];
}

export const INPUT: Row[] = Array.from({ length: 2000 }, (_, index) => ({ id: index + 1, value: (index * 31) % 1000 }));

/** Tables and collections refuse these ids. The later chunks have none, as clean ones commit in another way. */
export const REFUSED = [89, 178, 179, 356, 445, 623, 800];

/** The others promise no order. */
export const keepsOrder = (shape: Shape): boolean => ['load', 'plan'].includes(shape);

export function expectedOf({ shape, sink }: Case): Outcome {
  const deadLetters: number[] = [];
  const without = (rows: Row[], isBad: (id: number) => boolean): Row[] => {
    deadLetters.push(...rows.map(({ id }) => id).filter(isBad));
    return rows.filter(({ id }) => !isBad(id));
  };
  const worked = (rows: Row[]): Row[] =>
    without(rows, (id) => id % 101 === 0).map(({ id, value }) => ({ id, value: value * 3 }));
  const third = (rest: number): Row[] => worked(INPUT.filter(({ id }) => id % 3 === rest));

  const shapes: Record<Shape, () => Outcome['outputs']> = {
    load: () => ({ a: worked(INPUT) }),
    partitions: () => ({ a: worked(INPUT) }),
    split: () => ({
      a: without(INPUT, (id) => [id, id + 1].slice(0, id % 3).some((sum) => sum % 101 === 0)).map(({ id, value }) => ({
        id,
        value: [0, value * 3, value * 6 + 1][id % 3]!,
      })),
    }),
    groups: () => ({ a: inFives(worked(INPUT.slice(0, 1900))) }),
    polling() {
      const a = worked(INPUT);
      return { a, b: a.filter(({ id }) => id % 2 === 0) };
    },
    plan: () => ({ a: third(0), b: third(1), c: third(2) }),
  };
  const outputs = shapes[shape]();
  if (isTable(sink))
    for (const [name, rows] of Object.entries(outputs)) outputs[name] = without(rows, (id) => REFUSED.includes(id));
  return { outputs, deadLetters };
}

function inFives(rows: Row[]): Row[] {
  const groups: Row[] = [];
  for (let key = 0; key < 37; key++)
    for (const [index, { id, value }] of rows.filter((row) => row.id % 37 === key).entries())
      if (index % 5 === 0) groups.push({ id, value });
      else groups.at(-1)!.value += value;
  return groups;
}

/** What is wrong with a list, in words. */
export function differences(name: string, found: unknown[], expected: unknown[], inOrder: boolean): string[] {
  const [ours, theirs] = [found, expected].map((list) => list.map((item) => JSON.stringify(item)));
  const surplus = new Map<string, number>();
  for (const item of ours!) surplus.set(item, (surplus.get(item) ?? 0) + 1);
  for (const item of theirs!) surplus.set(item, (surplus.get(item) ?? 0) - 1);
  const problems = Object.entries({ lost: -1, 'doubled or wrong': 1 }).flatMap(([what, sign]) => {
    const items = [...surplus.keys()].filter((item) => Math.sign(surplus.get(item)!) === sign);
    return items.length > 0 ? [`${name}: ${items.length} ${what}, such as ${items[0]}`] : [];
  });
  return problems.length === 0 && inOrder && ours!.join() !== theirs!.join() ? [`${name}: out of order`] : problems;
}
