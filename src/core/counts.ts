/** What became of the messages at one stage: in + created = out + filtered + merged + dead + held. */
export interface Counts {
  in: number;
  /** Parts made by a split, and groups made by an aggregate. */
  created: number;
  out: number;
  filtered: number;
  /** Messages that live on in others: split originals and aggregated parts. */
  merged: number;
  dead: number;
  /** Waiting in the stage's state. In a chunk's counts this is the change, so it may be negative. */
  held: number;
}

export type StageCounts = Record<string, Counts>;

/** The ids of a flow's first source, and of its sink. A branch's sink has the latter after its own id. */
export const READ = 'read';
export const WRITE = 'write';

export function isWrite(id: string): boolean {
  return id === WRITE || id.endsWith(`.${WRITE}`);
}

export function noCounts(): Counts {
  return { in: 0, created: 0, out: 0, filtered: 0, merged: 0, dead: 0, held: 0 };
}

export function isBalanced(counts: Counts): boolean {
  return counts.in + counts.created === counts.out + counts.filtered + counts.merged + counts.dead + counts.held;
}

export function addCounts(to: StageCounts, added: StageCounts, sign: 1 | -1 = 1): StageCounts {
  const sum = Object.assign({}, to);
  for (const stage of Object.keys(added)) {
    const before = Object.hasOwn(to, stage) ? to[stage]! : noCounts();
    const counts = added[stage]!;
    sum[stage] = {
      in: before.in + sign * counts.in,
      created: before.created + sign * counts.created,
      out: before.out + sign * counts.out,
      filtered: before.filtered + sign * counts.filtered,
      merged: before.merged + sign * counts.merged,
      dead: before.dead + sign * counts.dead,
      held: before.held + sign * counts.held,
    };
  }
  return sum;
}

export function totalOf(stages: StageCounts, field: keyof Counts): number {
  return Object.values(stages).reduce((sum, counts) => sum + counts[field], 0);
}
