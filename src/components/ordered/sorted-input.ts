import type { StoredColumns } from '../../core/channel.ts';
import type { Chunk } from '../../core/chunk.ts';
import type { StageContext } from '../../core/component.ts';
import { RecordError, RefusedError } from '../../core/errors.ts';
import { sortable } from '../../core/keyspace.ts';
import type { SourceKey } from '../../core/origin.ts';
import { StageOutput } from '../../core/stage-output.ts';
import { columnsOf, type Declared, type KeyTypes } from '../key-order.ts';
import { keyIn, lineOf, storedIn } from './entry.ts';
import type { InputLink } from './input-link.ts';
import { type Run, RunWriter, WAITING } from './run.ts';
import type { Sizes } from './sizes.ts';
import { MERGES } from './sorted-scan.ts';

/** Makes the function that gives the encoded key of each of one input's messages. */
export type OpenKey = (columns: StoredColumns | undefined, types: KeyTypes) => (message: unknown) => string;

export interface InputSettings {
  readonly index: number;
  readonly declared: Declared;
  readonly openKey: OpenKey;
  /** The options that decide what the stage gives out, as text. */
  readonly rule: string;
  readonly sizes: Sizes;
  readonly link: InputLink;
}

interface InputState {
  runs: number;
  types: KeyTypes;
  rule: string;
  /** A line of the last run. If its message now gives another key, the flow has changed. */
  sample?: string;
}

export function inputKey(index: number): string {
  return `input/${index}`;
}

/** Sorts each chunk of one input, and stores it as a run. */
export class SortedInput {
  readonly #context: StageContext;
  readonly #settings: InputSettings;
  readonly #stored: InputState;
  readonly #keyOf: (message: unknown) => string;

  private constructor(context: StageContext, settings: InputSettings, stored: InputState, keyOf: ReturnType<OpenKey>) {
    this.#context = context;
    this.#settings = settings;
    this.#stored = stored;
    this.#keyOf = keyOf;
  }

  static async open(context: StageContext, settings: InputSettings): Promise<SortedInput> {
    const { index, rule, declared, openKey, link } = settings;
    const [found, merges] = await context.state.get([inputKey(index), MERGES]);
    const stored = (found as InputState | undefined) ?? { runs: 0, types: [], rule };
    const keyOf = openKey(await columnsOf(declared, context), stored.types);
    if (stored.rule !== rule || (stored.sample !== undefined && !givesSameKey(keyOf, stored.sample)))
      throw new RefusedError(
        `the keys or options of '${context.id}' have changed, but it holds messages that are sorted by the earlier ones. ` +
          'Finish them with the earlier flow, or pass --new-instance to start over',
      );
    link.agreeOn(index, stored.types, context.id);
    return new SortedInput(context, settings, stored, merges === undefined ? keyOf : refuseLatecomer);
  }

  store({ values, origins, ledger }: Chunk): Chunk {
    const { index, link, sizes } = this.#settings;
    const { state, id: stage } = this.#context;
    const output = new StageOutput(this.#context, ledger);
    const keys: string[] = [];
    const lines: string[] = [];
    for (let at = 0; at < values.length; at++) {
      try {
        const key = this.#keyOf(values[at]);
        lines.push(lineOf(key, values[at], origins[at] as SourceKey));
        keys.push(key);
      } catch (error) {
        output.fail(values[at], origins[at]!, error, at);
      }
    }
    if (lines.length === 0) return output;
    link.agreeOn(index, this.#stored.types, stage);

    const id = `${index}/${sortable(this.#stored.runs++)}`;
    const run: Run = { id, rank: id, blocks: 0, longest: 0 };
    const writer = new RunWriter(state, ledger, run, sizes.block);
    const order = orderOf(keys);
    for (const at of order) writer.add(lines[at]!);
    writer.flush();
    this.#stored.sample = lines[order[0]!]!;
    state.set(ledger, WAITING + id, run);
    state.set(ledger, inputKey(index), this.#stored);
    output.counts.held += lines.length;
    return output;
  }
}

/** The indexes of the keys, in their order. Equal ones keep theirs. */
function orderOf(keys: string[]): number[] {
  return [...keys.keys()].toSorted((a, b) => (keys[a]! < keys[b]! ? -1 : keys[a] === keys[b] ? 0 : 1));
}

function givesSameKey(keyOf: (message: unknown) => string, line: string): boolean {
  try {
    return keyOf(storedIn(line)[1]) === keyIn(line);
  } catch {
    return false;
  }
}

function refuseLatecomer(): never {
  throw new RecordError(
    'it came after its input had ended and the output had begun, so it has no place in the order. Pass --new-instance to start over with it',
  );
}
