/** Names one message in its source, such as a line number or a row's key. It is unique and stable across restarts. */
export type SourceKey = number | string;

export interface FileLine {
  readonly file: string;
  readonly line: number;
}

/** The ancestry of a message that `split` made. */
export interface Part {
  readonly of: Origin;
  /** Numbers the group among those of the same split. */
  readonly group: number;
  readonly index: number;
  /** Where a bad record lies in the source that its message was split into. */
  readonly place?: string;
  /** Where the part lies in a file that its message was split into. */
  readonly at?: FileLine;
  /** Set if its group has ended before. */
  readonly isReplayed?: true;
  /**
   * Marks an entry that is no message, but news for `aggregate()`. Notes travel among the messages, in order.
   * - `filtered`, `failed`: the part with this index won't come. A failed one's value is its `Fault`.
   * - `end`: the group has `index` parts. The value is the original message.
   * - `reopen`: a group that had failed is replayed, and waits for `index` parts. The value is a `Reopening`.
   */
  readonly note?: 'filtered' | 'failed' | 'end' | 'reopen';
}

export type Origin = SourceKey | Part;

export function isNote(origin: Origin): boolean {
  return typeof origin === 'object' && origin.note !== undefined;
}

/** How many splits the entry has passed that no aggregate has closed. */
export function depthOf(origin: Origin): number {
  return typeof origin === 'object' ? depthOf(origin.of) + 1 : 0;
}

/** The part's index in each split, outermost first. */
export function pathOf(origin: Origin): number[] {
  return typeof origin === 'object' ? [...pathOf(origin.of), origin.index] : [];
}

export function countMessages(origins: readonly Origin[]): number {
  let count = 0;
  for (let index = 0; index < origins.length; index++) if (!isNote(origins[index]!)) count++;
  return count;
}

/** All that an origin tells of where its message came from. */
export interface Lineage {
  /** The id of its source, unless that is the flow's first. */
  input: string | undefined;
  key: SourceKey;
  /** Outermost first. */
  steps: Step[];
}

/** A split, open or not, or one of several messages that a stage has made of one. */
export interface Step extends Pick<Part, 'index' | 'place' | 'at'> {
  readonly isDerived?: boolean;
  /** Set if the step is a replay. Its index is then 1 if the message was corrected, and else 0. */
  readonly replay?: ReplayMark;
}

/** What a replayed message carries of its dead letter, in case it fails again. */
export interface ReplayMark {
  letter: string;
  stage: string;
  replays: number;
  /** How many splits were open. */
  depth: number;
}

/** A key can wrap another in a note of its own, so that it stays one flat value. The note lies between two of these. */
const WRAP = '\0';

function wrap(note: string, key: SourceKey): string {
  return `${WRAP}${note}${WRAP}${typeof key === 'number' ? '#' : '"'}${key}`;
}

/** Tells the keys of a later source from those of the first. */
export function keyInInput(input: string, key: SourceKey): SourceKey {
  return wrap(`<${input}`, key);
}

/** An origin with the same place and id, but no open splits. */
export function flatten(origin: Origin): SourceKey {
  if (typeof origin !== 'object') return origin;
  const { of, index, place, at } = origin;
  return wrap(place === undefined && !at ? `/${index}` : JSON.stringify({ index, place, at }), flatten(of));
}

/** The origin of one of several messages that are made of one. It has the same place, and an id of its own. */
export function derive(origin: Origin, index: number): SourceKey {
  return wrap(`+${index}`, flatten(origin));
}

/** The origin of a replayed message: the same place and the same open splits. */
export function asReplayed(origin: Origin, replay: ReplayMark, isCorrected: boolean): Origin {
  if (typeof origin === 'object')
    return { ...origin, of: asReplayed(origin.of, replay, isCorrected), isReplayed: true };
  return wrap(JSON.stringify({ index: Number(isCorrected), isDerived: true, replay } satisfies Step), origin);
}

/** The latest replay that the message descends from. `isSameMessage` is false for a part or a copy of what was replayed. */
export function replayOf(origin: Origin): (ReplayMark & { isSameMessage: boolean }) | undefined {
  if (typeof origin === 'number') return undefined;
  const { steps } = lineageOf(origin);
  const at = steps.findLastIndex(({ replay }) => replay);
  const mark = steps[at]?.replay;
  return mark && { ...mark, isSameMessage: steps.length - at - 1 === mark.depth };
}

export function lineageOf(origin: Origin): Lineage {
  if (typeof origin === 'object') return withStep(origin.of, origin);
  const end = typeof origin === 'string' && origin.startsWith(WRAP) ? origin.indexOf(WRAP, 1) : -1;
  if (typeof origin === 'number' || end < 0) return { input: undefined, key: origin, steps: [] };
  const [kind, note, text] = [origin[1], origin.slice(2, end), origin.slice(end + 2)];
  const key = origin[end + 1] === '#' ? Number(text) : text;
  if (kind === '<') return { input: note, key, steps: [] };
  if (kind === '/' || kind === '+') return withStep(key, { index: Number(note), isDerived: kind === '+' });
  return kind === '{' ? withStep(key, JSON.parse(kind + note) as Step) : { input: undefined, key: origin, steps: [] };
}

function withStep(of: Origin, step: Step): Lineage {
  const lineage = lineageOf(of);
  lineage.steps.push(step);
  return lineage;
}
