import { FatalError } from 'millrace';
import { decode, encode, messageOf } from 'millrace/kit';
import { RunningTotals } from './running-totals.ts';
import { type Kind, type Schema, titleOf } from './schema.ts';
import type { Row } from './total.ts';

export interface AuditState {
  /** The line of the last record, of the trailer, and of the last record that stated totals. */
  lastLine?: number;
  trailerLine?: number;
  controlLine?: number;
  /** The header is only settled at the end. */
  header?: { line: number; row: string };
  /** By control type: the line of the first record that it has yet to cover, and why its totals can't be known. */
  controls: { sums: string[]; openLine?: number | undefined; doubt?: string | undefined }[];
}

/** Checks, as a file's records go by, that it has its header and trailer, and that its totals hold. */
export class Audit {
  readonly #schema: Schema;
  readonly #file: string;
  readonly #totals: RunningTotals[];
  readonly #state: AuditState;

  constructor(schema: Schema, checksTotals: boolean, file: string, state: AuditState | undefined) {
    const controls = checksTotals ? schema.kinds.filter(({ totals }) => totals.length > 0) : [];
    this.#schema = schema;
    this.#file = file;
    this.#state = structuredClone(state) ?? { controls: [] };
    this.#state.controls = controls.map((_, at) => this.#state.controls[at] ?? { sums: [] });
    this.#totals = controls.map((kind, at) => new RunningTotals(kind, this.#state.controls[at]!.sums));
  }

  static isNeeded({ kinds }: Schema): boolean {
    return kinds.some(({ role, totals }) => role !== 'data' || totals.length > 0);
  }

  get state(): AuditState {
    const controls = this.#state.controls.map((control, at) => ({ ...control, sums: this.#totals[at]!.state }));
    return { ...this.#state, controls };
  }

  /** A bad record comes with its error, and its row throws where a bad cell is used. */
  add(kind: Kind | undefined, row: Row, line: number, error?: unknown): void {
    this.#checkOrder(kind, line);
    if (error && kind && kind.role !== 'data') this.#fail(line, `${titleOf(kind)} is bad: ${messageOf(error)}`);
    for (let at = 0; at < this.#totals.length; at++) {
      const totals = this.#totals[at]!;
      const control = this.#state.controls[at]!;
      if (kind === totals.kind) {
        if (kind.role === 'header') this.#state.header = { line, row: encode(row) };
        else this.#settle(at, row, line);
        continue;
      }
      try {
        if (!kind) throw error;
        if (totals.add(kind, row)) control.openLine ??= line;
      } catch (cause) {
        control.openLine ??= line;
        control.doubt ??= `line ${line}: ${messageOf(cause)}`;
      }
    }
  }

  end(): void {
    const { header, trailer } = this.#schema;
    const { lastLine, trailerLine, controlLine, controls } = this.#state;
    if (header && lastLine === undefined) throw new FatalError(`${this.#file} is empty: it lacks even its header`);
    if (trailer && trailerLine === undefined) this.#failCutOff('its trailer');
    for (const [at, { kind }] of this.#totals.entries()) {
      const { openLine } = controls[at]!;
      const missing = `a record of ${titleOf(kind)}`;
      if (kind === header) this.#settle(at, decode(this.#state.header!.row) as Row, this.#state.header!.line, true);
      else if (openLine !== undefined) this.#failCutOff(`${missing} for the records from line ${openLine} on`);
      else if (controlLine === undefined && !trailer && !header?.totals.length) this.#failCutOff(missing);
    }
  }

  #checkOrder(kind: Kind | undefined, line: number): void {
    const state = this.#state;
    const isFirst = state.lastLine === undefined;
    state.lastLine = line;
    if (state.trailerLine !== undefined)
      this.#fail(line, `a record stands after the trailer, which is on line ${state.trailerLine}`);
    if (this.#schema.header && isFirst !== (kind?.role === 'header'))
      this.#fail(line, isFirst ? 'the first record is not the header' : 'the header stands here a second time');
    if (kind?.role === 'trailer') state.trailerLine = line;
  }

  /** With `keeps`, it can be settled again, as a reader may meet the end of a file twice. */
  #settle(at: number, row: Row, line: number, keeps = false): void {
    const control = this.#state.controls[at]!;
    const totals = this.#totals[at]!;
    const title = `the totals of ${titleOf(totals.kind)}`;
    if (control.doubt) this.#fail(line, `${title} can't be checked, because of ${control.doubt}`);
    try {
      (keeps ? new RunningTotals(totals.kind, totals.state) : totals).settle(row);
    } catch (error) {
      this.#fail(line, `${title} don't hold: ${messageOf(error)}`);
    }
    control.openLine = undefined;
    this.#state.controlLine = line;
  }

  #failCutOff(missing: string): never {
    throw new FatalError(`${this.#file} ends without ${missing}, so it may be cut off`);
  }

  #fail(line: number, message: string): never {
    throw new FatalError(`${this.#file} line ${line}: ${message}`);
  }
}
