import { FatalError, RecordError, type SourceKey } from 'millrace';
import { messageOf } from 'millrace/kit';
import { NeedsEvidence } from '../columns/column-spelling.ts';
import type { Conventions, FileCells } from '../columns/file-cells.ts';
import type { RecordReader, Records } from '../format.ts';
import { keyOnLine, recordKey } from '../record-key.ts';
import { MAX_RECORD, type TextStream } from '../text-stream.ts';
import type { Audit, AuditState } from './audit.ts';
import { groupsOf, type Span } from './groups.ts';
import { type Found, type Scanner, tooLong } from './scanner.ts';
import type { Schema } from './schema.ts';
import type { Row } from './total.ts';

/** How many characters ahead to look for a cell that settles an ambiguous one. */
const LOOK_AHEAD = 4 * 1024 * 1024;

/** The most records in one page. Small pages die young, which makes them cheap to collect. */
const PAGE_RECORDS = 1024;

/** In characters. */
const USUAL_RECORD = 64;

const MAX_GROUP = 512 * PAGE_RECORDS;

export interface Learned<State> {
  scanner: State;
  conventions: Conventions;
  audit: AuditState | undefined;
  /** How many messages there have been, and the highest line that one started on. */
  count: number;
  line: number;
}

export interface ReaderParts<F extends Found, State> {
  text: TextStream;
  schema: Schema;
  scanner: Scanner<F, State>;
  cells: FileCells;
  audit: Audit | undefined;
  showsKeys: boolean;
}

/** A row for each record that was found, or else an error at its index. */
interface Made {
  rows: unknown[];
  errors: Map<number, unknown> | undefined;
}

/** Makes messages of what a format's scanner finds: it reads their cells, groups them, and has them audited. */
export class ScanningReader<T, F extends Found, State> implements RecordReader<T, Learned<State>> {
  readonly #parts: ReaderParts<F, State>;
  #count: number;
  #line: number;

  constructor(parts: ReaderParts<F, State>, learned: Learned<State> | undefined) {
    this.#parts = parts;
    this.#count = learned?.count ?? 0;
    // A stretch has one record on a line at most, and its lines may have moved up.
    this.#line = parts.text.isNarrowed ? 0 : (learned?.line ?? 0);
  }

  get canSkip(): boolean {
    return this.#parts.scanner.skipLines !== undefined;
  }

  get learned(): Learned<State> {
    const { scanner, cells, audit } = this.#parts;
    const { conventions } = cells;
    return { scanner: scanner.state, conventions, audit: audit?.state, count: this.#count, line: this.#line };
  }

  async next(max: number): Promise<Records<T> | undefined> {
    const { text, schema, scanner, audit } = this.#parts;
    const none: Records<T> = { values: [], keys: [], bad: [] };
    for (let limit = schema.group ? PAGE_RECORDS : Math.min(max, PAGE_RECORDS); ;) {
      const found = scanner.scan(limit);
      const isFull = found.length === limit;
      const spans = schema.group && groupsOf(found, schema.group, text.isAtEnd && !isFull, max);
      const taken = spans ? found.slice(0, spans.at(-1)?.end ?? 0) : found;
      if (taken.length > 0) {
        const made = this.#make(taken);
        if (made) return this.#take(taken, made, spans);
        await this.#lookAhead();
      } else if (isFull) {
        if (limit >= MAX_GROUP)
          throw new FatalError(`${text.name} line ${found[0]!.line}: the group has more than ${MAX_GROUP} lines`);
        limit *= 2;
      } else {
        const { length } = text.buffer;
        if (found.length === 0) scanner.consume(undefined);
        const hasMoved = text.buffer.length < length;
        if (text.isAtEnd && text.reachesEnd) {
          scanner.end?.();
          audit?.end();
        }
        // Even text with no record in it commits, so that the last page's digest is the file's.
        if (hasMoved || text.isAtEnd) return hasMoved ? none : undefined;
        if (length > MAX_RECORD) throw tooLong(text, found[0]?.line ?? text.line);
        await text.more();
      }
    }
  }

  /** Settles how cells are spelt, as reading the next page would. It consumes nothing. */
  async learn(): Promise<void> {
    const { text, scanner } = this.#parts;
    await text.fill(1);
    if (!this.#make(scanner.scan(PAGE_RECORDS))) await this.#lookAhead();
  }

  /** Cells are read only where groups or totals depend on them. */
  async skip(length: number): Promise<boolean> {
    const { text, schema, scanner, audit } = this.#parts;
    const max = Math.ceil(length / USUAL_RECORD);
    if (audit || schema.group) return (await this.next(max)) !== undefined;
    await text.fill(length);
    if (scanner.skipLines!(length)) return true;
    const last = scanner.scan(max).at(-1);
    if (last) scanner.consume(last);
    return last !== undefined || (await this.next(1)) !== undefined;
  }

  /** Undefined if a cell can't be read without looking ahead. */
  #make(found: readonly F[]): Made | undefined {
    const { scanner, cells, audit } = this.#parts;
    const made: Made = { rows: [], errors: undefined };
    return cells.noting(() => {
      for (const record of found) {
        let row: unknown;
        let thrown: unknown;
        try {
          row = scanner.make(record);
        } catch (error) {
          thrown = error;
        }
        const error = cells.takeFailure() ?? thrown;
        if (error !== undefined) {
          if (error instanceof NeedsEvidence) return undefined;
          (made.errors ??= new Map()).set(made.rows.length, error);
          try {
            row = audit && cells.salvage(() => scanner.make(record));
          } catch (again) {
            if (again instanceof NeedsEvidence) return undefined;
            row = unusable(error);
          }
        }
        made.rows.push(row);
      }
      return made;
    });
  }

  async #lookAhead(): Promise<void> {
    const { text, scanner, cells } = this.#parts;
    await text.fill(LOOK_AHEAD);
    cells.observe(() => {
      for (const record of scanner.scan(Infinity)) {
        try {
          scanner.make(record);
        } catch {
          // It is no evidence, and is reported in its turn.
        }
      }
    });
  }

  #take(found: readonly F[], made: Made, spans: Span[] | undefined): Records<T> {
    const { scanner, audit } = this.#parts;
    const { rows, errors } = made;
    if (audit)
      for (const [at, { kind, line }] of found.entries()) audit.add(kind, rows[at] as Row, line, errors?.get(at));
    const records: Records<T> = { values: [], keys: [], bad: [] };
    if (spans) {
      for (const span of spans) this.#addGroup(records, found, made, span);
    } else if (audit) {
      for (const [at, record] of found.entries()) this.#add(records, [record], rows[at], errors?.get(at));
    } else if (errors) {
      const badOnes = errors.entries();
      for (let at = 0, bad = badOnes.next().value; at < found.length; at++) {
        if (at === bad?.[0]) {
          this.#add(records, [found[at]!], rows[at], bad[1]);
          bad = badOnes.next().value;
        } else {
          records.values.push(rows[at] as T);
          records.keys.push(this.#keyOf(found[at]!));
        }
      }
    } else {
      records.values = rows as T[];
      for (const record of found) records.keys.push(this.#keyOf(record));
    }
    scanner.consume(found.at(-1));
    return records;
  }

  #addGroup(records: Records<T>, found: readonly F[], { rows, errors }: Made, { start, end, fault }: Span): void {
    let error: unknown = fault && new RecordError(fault);
    for (let at = end - 1; errors && at >= start; at--) {
      const cause = errors.get(at);
      if (cause) error = at === start ? cause : new RecordError(`in its line ${found[at]!.line}, ${messageOf(cause)}`);
    }
    this.#add(records, found.slice(start, end), rows.slice(start, end), error);
  }

  #add({ values, keys, bad }: Records<T>, lines: F[], value: unknown, error: unknown): void {
    const first = lines[0]!;
    if (first.kind && first.kind.role !== 'data') return;
    const key = this.#keyOf(first, lines);
    if (error) {
      const { scanner, cells } = this.#parts;
      const hint = { scanner: scanner.stateFor?.(first) ?? scanner.state, conventions: cells.conventions };
      // A copy, since a slice would keep all the text around it in memory until its chunk commits.
      const raw = structuredClone(this.#rawOf(lines));
      bad.push({ key, index: values.length + bad.length, raw, hint, error });
    } else {
      values.push(value as T);
      keys.push(key);
    }
  }

  #keyOf(first: F, lines?: F[]): SourceKey {
    const key = recordKey(first.line, this.#parts.showsKeys ? this.#rawOf(lines ?? [first]) : '');
    const index = this.#count++;
    if (first.line <= this.#line) return keyOnLine(key, index);
    this.#line = first.line;
    return key;
  }

  #rawOf(lines: F[]): string {
    const { scanner } = this.#parts;
    return lines.length === 1 ? scanner.raw(lines[0]!) : lines.map((line) => scanner.raw(line)).join('\n');
  }
}

/** Stands for a record of which no cell can be read. */
function unusable(error: unknown): unknown {
  return new Proxy(
    {},
    {
      get() {
        throw error;
      },
    },
  );
}
