import type { Chunk, Ledger } from '../core/chunk.ts';
import type { Component, StageContext } from '../core/component.ts';
import { FatalError, kindOf, messageOf } from '../core/errors.ts';
import { inOrder } from '../core/in-order.ts';
import { option } from '../core/options.ts';
import { isNote } from '../core/origin.ts';
import { show } from '../core/show.ts';
import { StageOutput } from '../core/stage-output.ts';
import { deepCopy } from './copy-message.ts';
import { storeKeyOf } from '../core/key-encoding.ts';
import { KeyReader } from './key-order.ts';
import { keyOption, type KeyValue } from './key-rule.ts';
import { isRecordError } from './outcome.ts';
import { failMessage } from './user-code.ts';

/** A stage's durable values. Reads see all earlier writes, and writes commit with the chunk or not at all. */
export interface OperatorState {
  get<V>(key: KeyValue): Promise<V | undefined>;
  /** One read of the store, however many keys. */
  getMany<V>(keys: readonly KeyValue[]): Promise<(V | undefined)[]>;
  /** The value is copied at once. Throws if it can't be stored. */
  set(key: KeyValue, value: unknown): void;
  delete(key: KeyValue): void;
}

export interface ChunkContext extends Pick<StageContext, 'log' | 'signal' | 'clock'> {
  readonly state: OperatorState;
}

/** Returns an outcome for each message, in order: what takes its place, `undefined` to filter it, or an `Error` to fail it. */
export type ChunkHandler<In, Outcome> = (messages: In[], context: ChunkContext) => Outcome[] | Promise<Outcome[]>;

const WHOLE_KEY = keyOption({ text: (key: unknown) => key }, 'the key');

/** A component of your own, for `pipe`. It handles one chunk at a time, and its state is kept under its name. */
export function chunkOperator<In, Outcome>(
  name: string,
  handle: ChunkHandler<In, Outcome>,
): Component<In, Exclude<Outcome, Error | undefined>> {
  option.name(name, 'the first argument of chunkOperator()');
  option.function(handle, 'the second argument of chunkOperator()');
  return {
    kind: 'operator',
    name,
    calls: true,
    remembers: true,
    operator: (context) =>
      inOrder(context, async (chunk) => settle(context, chunk, await outcomesOf(context, chunk, handle))),
  };
}

/** Checks what `pipe` is given. Its state counts as one that matters, unless it says otherwise. */
export function ownComponent<In, Out>(given: Component<In, Out>): Component<In, Out> {
  option.define('a component, such as chunkOperator() makes', (value) =>
    typeof (value as Partial<Component> | null | undefined)?.operator === 'function' ? value : undefined,
  )(given, 'the argument of pipe()');
  option.name(given.kind, "pipe(): the component's kind");
  option.optional(option.name)(given.name, "pipe(): the component's name");
  return given.remembers === undefined ? { ...given, remembers: true, operator: given.operator.bind(given) } : given;
}

async function outcomesOf<In>(
  context: StageContext,
  { values, origins, ledger }: Chunk<In>,
  handle: ChunkHandler<In, unknown>,
): Promise<unknown[]> {
  const { id, log, signal, clock } = context;
  // Copies, so that a dead letter or a group's original shows a message as it came.
  const messages = values.filter((_, index) => !isNote(origins[index]!)).map((message) => deepCopy(message));
  const { length } = messages;
  if (length === 0) return [];
  const turn: { ledger?: Ledger } = { ledger };
  let outcomes: unknown;
  try {
    outcomes = await handle(messages, { log, signal, clock, state: stateOf(context, turn) });
  } catch (error) {
    if (!isRecordError(error) && kindOf(error) !== 'fatal') throw error;
    const first = context.placeOf(origins.find((origin) => !isNote(origin))!);
    throw new FatalError(
      `${id} failed on the chunk that starts at ${first}: ${messageOf(error)}. To fail only one message, return the error in its place`,
      { cause: error },
    );
  } finally {
    delete turn.ledger;
  }
  if (Array.isArray(outcomes) && outcomes.length === length) return outcomes;
  throw new FatalError(
    `${id} must return an outcome for each of its ${length} messages, but returned ${Array.isArray(outcomes) ? outcomes.length : show(outcomes)}. Return undefined for one that is filtered`,
  );
}

function settle<Out>(context: StageContext, { values, origins, ledger }: Chunk, outcomes: unknown[]): Chunk<Out> {
  const output = new StageOutput<Out>(context, ledger);
  let handled = 0;
  for (const [index, origin] of origins.entries()) {
    const message = values[index];
    if (isNote(origin)) {
      output.push(message, origin);
      continue;
    }
    const outcome = outcomes[handled];
    if (outcome instanceof Promise)
      throw new FatalError(`${context.id} returned a promise for ${context.placeOf(origin)}. Is an await missing?`);
    if (outcome instanceof Error) failMessage(context, output, { message, origin, handled }, outcome);
    else if (outcome === undefined) output.filter(origin);
    else output.push(outcome, origin);
    handled++;
  }
  return output;
}

function stateOf({ id, state }: StageContext, turn: { ledger?: Ledger }): OperatorState {
  const keys = new KeyReader(WHOLE_KEY, 'groups', undefined);
  const keyOf = (key: KeyValue): string => storeKeyOf(keys.encode(key));
  const ledger = (): Ledger => {
    if (turn.ledger) return turn.ledger;
    throw new FatalError(`${id} changed its state after it had returned. Is an await missing?`);
  };
  const getMany = async <V>(wanted: readonly KeyValue[]): Promise<(V | undefined)[]> => state.get<V>(wanted.map(keyOf));
  return {
    get: async <V>(key: KeyValue) => (await getMany<V>([key]))[0],
    getMany,
    set: (key, value) => state.set(ledger(), keyOf(key), value),
    delete: (key) => state.delete(ledger(), keyOf(key)),
  };
}
