/** Names one message in its source, such as a line number or a row's key. It is unique and stable across restarts. */
export type SourceKey = number | string;

/** The ancestry of a message that `split` made. */
export interface Part {
  readonly of: Origin;
  /** Numbers the group among those of the same split. */
  readonly group: number;
  readonly index: number;
  /** Where a bad record lies in the source that its message was split into. */
  readonly place?: string;
  /**
   * Marks an entry that is no message, but news for `aggregate()`. Notes travel among the messages, in order.
   * - `filtered`, `failed`: the part with this index won't come. A failed one's value is its `Fault`.
   * - `end`: the group has `index` parts. The value is the original message.
   */
  readonly note?: 'filtered' | 'failed' | 'end';
}

export type Origin = SourceKey | Part;

export function isNote(origin: Origin): boolean {
  return typeof origin === 'object' && origin.note !== undefined;
}

/** How many splits the entry has passed that no aggregate has closed. */
export function depthOf(origin: Origin): number {
  return typeof origin === 'object' ? depthOf(origin.of) + 1 : 0;
}

export function sourceKeyOf(origin: Origin): SourceKey {
  return typeof origin === 'object' ? sourceKeyOf(origin.of) : origin;
}

/** The part's index in each split, outermost first. */
export function pathOf(origin: Origin): number[] {
  return typeof origin === 'object' ? [...pathOf(origin.of), origin.index] : [];
}

export function countMessages(origins: readonly Origin[]): number {
  let count = 0;
  for (const origin of origins) if (!isNote(origin)) count++;
  return count;
}
