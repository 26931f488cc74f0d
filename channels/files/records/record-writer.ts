import { RecordError, RefusedError, type SinkContext } from 'millrace';
import { show } from 'millrace/kit';
import { ByteWriter } from '../../byte-writer.ts';
import { atEnd, formatEach, type RecordWriter } from '../format.ts';
import { groupsOf } from './groups.ts';
import { RunningTotals } from './running-totals.ts';
import { type Kind, type Schema, titleOf } from './schema.ts';
import type { Row } from './total.ts';

/** Writes the records of one format. */
export interface Printer<State> {
  /** What stands before the first record. */
  open(header: Row | undefined): void;
  /** Throws a `RecordError` if the row can't be written. */
  print(kind: Kind, row: unknown): void;
  close(trailer: Row | undefined): void;
  /** What a printer needs to go on. It is plain data. */
  readonly state: State;
}

/** `state` is undefined at the start of a file, and `rows` are then its first, if it has any. */
export type OpenPrinter<State> = (
  out: ByteWriter,
  state: State | undefined,
  start: { rows: readonly unknown[]; context: SinkContext },
) => Printer<State>;

export interface Written<State> {
  printer: State;
  totals: string[][];
}

/** Gives a format's printer the header, each record with the totals that it states, and the trailer. */
export function recordWriter<T, State>(
  schema: Schema,
  openPrinter: OpenPrinter<State>,
): Required<RecordWriter<T, Written<State>>> {
  const { kinds, header, trailer, plain, group } = schema;
  const controls = kinds.filter(({ totals }) => totals.length > 0);
  const types = new Map<unknown, Kind>(kinds.filter(({ isTagged }) => isTagged).map((kind) => [kind.name, kind]));
  const out = new ByteWriter();

  function begin(
    state: Written<State> | undefined,
    rows: readonly T[],
    context: SinkContext,
  ): [Printer<State>, RunningTotals[]] {
    const unknown = header?.totals.find(({ column }) => header.values[column] === undefined);
    if (unknown) {
      throw new RefusedError(
        `the header is written before its total ${show(unknown.column)} is known. Give it in header.values, or move it to the trailer`,
      );
    }
    out.length = 0;
    const printer = openPrinter(out, state?.printer, { rows, context });
    if (!state) atEnd('header', () => printer.open(header?.values));
    return [printer, controls.map((kind, at) => new RunningTotals(kind, state?.totals[at]))];
  }

  function close(printer: Printer<State>, running: RunningTotals[]): void {
    const totals = running.find(({ kind }) => kind === trailer);
    atEnd('trailer', () => {
      const row = trailer && (totals?.fill(trailer.values) ?? trailer.values);
      totals?.settle(row!);
      printer.close(row);
    });
  }

  function kindOf(row: unknown): Kind {
    const kind = plain ?? types.get((row as Row | null | undefined)?.type);
    if (kind) return kind;
    throw new RecordError(`a record's type must be one of ${show([...types.keys()])}, but it is ${show(row)}`);
  }

  function linesOf(message: unknown): unknown[] {
    const found = Array.isArray(message) ? message.map((row) => ({ kind: kindOf(row), line: 0 })) : [];
    const [span] = groupsOf(found, group!, true, 1);
    if (span?.end === found.length && !span.fault) return message as unknown[];
    const ending = group!.last ? `, and only the last of ${titleOf(group!.last)}` : '';
    throw new RecordError(
      `a group must be a list with only the first record of ${titleOf(group!.first)}${ending}, but it is ${show(message)}`,
    );
  }

  return {
    rows(rows, state, context) {
      // A trailer that lacks a value should fail the job now, and not after all its work.
      if (!state && trailer) rehearseTrailer(...begin(undefined, rows, context), trailer);
      const [printer, running] = begin(state, rows, context);

      function write(given: unknown): void {
        const kind = kindOf(given);
        if (running.length === 0) return printer.print(kind, given);
        const own = running.find((totals) => totals.kind === kind);
        const row = own ? own.fill(given as Row) : (given as Row);
        own?.settle(row);
        printer.print(kind, row);
        for (const totals of running) if (totals !== own) totals.add(kind, row);
      }

      const headerEnd = out.length;
      const rowEnds = formatEach(rows, (message) => {
        if (group) linesOf(message).forEach(write);
        else write(message);
        return out.length;
      });
      const after = { printer: printer.state, totals: running.map((totals) => totals.state) };
      return { bytes: out.take(), state: after, headerEnd, rowEnds };
    },

    end(state, context) {
      const [printer, running] = begin(state, [], context);
      atEnd('header', () => running.find(({ kind }) => kind === header)?.settle(header!.values));
      close(printer, running);
      return out.take();
    },
  };
}

function rehearseTrailer(printer: Printer<unknown>, running: RunningTotals[], trailer: Kind): void {
  const totals = running.find(({ kind }) => kind === trailer);
  atEnd('trailer', () => printer.close(totals?.fill(trailer.values) ?? trailer.values));
}
