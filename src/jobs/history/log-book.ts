import { keys, sortable } from '../../core/keyspace.ts';
import type { Entry } from '../../core/store.ts';
import type { Change } from '../../engine/delivery.ts';

/** A line of an execution's log. */
export interface LogLine {
  /** Rises from 1. A gap is where lines were dropped. */
  number: number;
  time: Date;
  level: string;
  message: string;
  step?: string;
  partition?: string;
  fields?: Record<string, unknown>;
}

export type StoredLine = Omit<LogLine, 'number' | 'time'> & { time: number };

/** Lines of one step, partition or shard, lines of a whole execution, and characters of one line. */
export const LOG_LIMITS = { part: 1000, execution: 5000, line: 4000 };

/** The lines that are kept of a step, a partition, a shard, or the execution outside them. */
interface Part {
  numbers: number[];
  hasFailed: boolean;
}

/** Keeps the latest lines of each part of an execution, so that a talkative one can't push out another's. */
export class LogBook {
  readonly #prefix: string;
  readonly #parts = new Map<string, Part>();
  /** By number, what the store doesn't have yet: a line, or that one is dropped. */
  readonly #unsaved = new Map<number, string | undefined>();
  /** The keys of posted lines that it has taken in, until the store has them under their numbers. */
  readonly #collected = new Set<string>();
  /** Lines up to this number may be in the store. */
  #offered = 0;
  #last = 0;
  #kept = 0;

  constructor(execution: string) {
    this.#prefix = keys.logs(execution);
  }

  get hasUnsaved(): boolean {
    return this.#unsaved.size > 0 || this.#collected.size > 0;
  }

  collect({ key, value }: Entry): void {
    if (this.#collected.has(key)) return;
    this.#collected.add(key);
    this.add(JSON.parse(value) as StoredLine);
  }

  add(line: StoredLine): void {
    const name = JSON.stringify([line.step, line.partition, line.fields?.shard]);
    if (!this.#parts.has(name)) this.#parts.set(name, { numbers: [], hasFailed: false });
    const part = this.#parts.get(name)!;
    part.hasFailed ||= line.level === 'error' || line.level === 'fatal';
    part.numbers.push(++this.#last);
    this.#unsaved.set(this.#last, shortened(line));
    this.#kept++;
    if (part.numbers.length > LOG_LIMITS.part) this.#dropFrom(part);
    else if (this.#kept > LOG_LIMITS.execution) this.#dropFrom(this.#fullest());
  }

  /** The changes that bring the store up to date. They are given again unless `saved` is called. */
  unsaved(): { changes: Change[]; saved: () => void } {
    const entries = [...this.#unsaved];
    const collected = [...this.#collected];
    this.#offered = this.#last;
    return {
      changes: [
        ...entries.map(([number, line]): Change => [this.#prefix + sortable(number), line]),
        ...collected.map((key): Change => [key, undefined]),
      ],
      saved: () => {
        for (const [number, line] of entries) if (this.#unsaved.get(number) === line) this.#unsaved.delete(number);
        for (const key of collected) this.#collected.delete(key);
      },
    };
  }

  #dropFrom(part: Part): void {
    const number = part.numbers.shift()!;
    this.#kept--;
    if (number > this.#offered) this.#unsaved.delete(number);
    else this.#unsaved.set(number, undefined);
  }

  /** A part that has logged an error may have twenty times the share of another. */
  #fullest(): Part {
    const weight = ({ numbers, hasFailed }: Part): number => numbers.length * (hasFailed ? 1 : 20);
    let fullest: Part | undefined;
    for (const part of this.#parts.values()) if (!fullest || weight(part) > weight(fullest)) fullest = part;
    return fullest!;
  }
}

export function shortened(line: StoredLine): string {
  const whole = JSON.stringify(line);
  if (whole.length <= LOG_LIMITS.line) return whole;
  const cut = (text: string): string =>
    text.length > LOG_LIMITS.line / 2 ? `${text.slice(0, LOG_LIMITS.line / 2).toWellFormed()}…` : text;
  const fields = line.fields && { cut: cut(JSON.stringify(line.fields)) };
  return JSON.stringify({ ...line, message: cut(line.message), fields });
}
