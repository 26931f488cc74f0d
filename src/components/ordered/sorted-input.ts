import type { Chunk } from '../../core/chunk.ts';
import type { StageContext } from '../../core/component.ts';
import { RecordError, RefusedError } from '../../core/errors.ts';
import { sortable } from '../../core/keyspace.ts';
import type { SourceKey } from '../../core/origin.ts';
import { StageOutput } from '../../core/stage-output.ts';
import { columnsOf, type Declared, type KeyColumns } from '../key-columns.ts';
import type { KeyTypes } from '../key-order.ts';
import { rethrowUnlessRecord } from '../user-code.ts';
import type { InputLink } from './input-link.ts';
import { type Layouts, LinePacker } from './line-format.ts';
import { type Run, RunWriter, WAITING } from './run.ts';
import type { Sizes } from './sizes.ts';
import { MERGES } from './sorted-scan.ts';

/** Makes the function that gives the encoded key of each of one input's messages. */
export type OpenKey = (columns: KeyColumns | undefined, types: KeyTypes) => (message: unknown) => string;

export interface InputSettings {
  readonly index: number;
  readonly declared: Declared;
  readonly openKey: OpenKey;
  /** The options that decide what the stage gives out, as text. */
  readonly rule: string;
  readonly sizes: Sizes;
  readonly link: InputLink;
}

export interface InputState {
  runs: number;
  types: KeyTypes;
  rule: string;
  layouts: Layouts;
  /** From the last run. If the message now gives another key, the flow has changed. */
  sample?: Sample;
}

interface Sample {
  message: unknown;
  key: string;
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
    const stored = (found as InputState | undefined) ?? { runs: 0, types: [], layouts: [], rule };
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
    const errors = new Map<number, unknown>();
    const keys = values.map((value, at) => {
      try {
        return this.#keyOf(value);
      } catch (error) {
        rethrowUnlessRecord(this.#context, origins[at]!, error);
        errors.set(at, error);
        return '';
      }
    });
    link.agreeOn(index, this.#stored.types, stage);

    const id = `${index}/${sortable(this.#stored.runs)}`;
    const run: Run = { id, rank: id, blocks: 0, longest: 0 };
    const writer = new RunWriter(state, ledger, run, sizes.block);
    const packer = new LinePacker(index, this.#stored.layouts);
    for (const at of orderOf(keys)) {
      try {
        if (keys[at] !== '') packer.write(writer, keys[at]!, values[at], origins[at] as SourceKey);
      } catch (error) {
        errors.set(at, error);
      }
    }
    writer.flush();

    const output = new StageOutput(this.#context, ledger);
    for (const at of [...errors.keys()].toSorted((a, b) => a - b))
      output.fail(values[at], origins[at]!, errors.get(at), at);
    const kept = keys.findIndex((_, at) => !errors.has(at));
    if (kept < 0) return output;
    this.#stored.runs++;
    this.#stored.sample = { message: values[kept], key: keys[kept]! };
    state.set(ledger, WAITING + id, run);
    state.set(ledger, inputKey(index), this.#stored);
    output.counts.held += values.length - errors.size;
    return output;
  }
}

/** The indexes of the keys, in their order. Equal ones keep theirs. */
function orderOf(keys: string[]): number[] {
  return [...keys.keys()].toSorted((a, b) => (keys[a]! < keys[b]! ? -1 : keys[a] === keys[b] ? 0 : 1));
}

function givesSameKey(keyOf: (message: unknown) => string, { message, key }: Sample): boolean {
  try {
    return keyOf(message) === key;
  } catch {
    return false;
  }
}

function refuseLatecomer(): never {
  throw new RecordError(
    'it came after its input had ended and the output had begun, so it has no place in the order. Pass --new-instance to start over with it',
  );
}
