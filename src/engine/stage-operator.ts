import { map, type OperatorFunction, pipe, tap } from 'rxjs';
import { type Chunk, WEIGH_EVERY } from '../core/chunk.ts';
import type { StageContext } from '../core/component.ts';
import { isBalanced } from '../core/counts.ts';
import { FatalError } from '../core/errors.ts';
import { countMessages, flatten } from '../core/origin.ts';
import type { Stage } from '../core/plan.ts';
import { withReplayed } from './replay/with-replayed.ts';

type Operator = OperatorFunction<Chunk, Chunk>;

/** The stage's operator, as its place in the plan needs it. */
export function stageOperator(stage: Stage, context: StageContext): Operator {
  const operator = counted(stage, stage.component.operator(context));
  if (stage.aside) return setAside(stage.id, operator);
  // No aggregate waits for the splits that end here, so there are no notes.
  return stage.flattens ? pipe(map(flattened), operator) : operator;
}

/** Counts the stage's messages on both sides. */
function counted({ id, component }: Stage, operator: Operator): Operator {
  return pipe(
    tap(({ origins, ledger }: Chunk) => (ledger.countsOf(id).in += countMessages(origins))),
    map((chunk) => withReplayed(chunk, chunk.ledger.replay?.entering, id)),
    operator,
    map((chunk) => withReplayed(chunk, chunk.ledger.replay?.leaving, id)),
    tap(({ values, origins, ledger }) => {
      if (ledger.mustGoOn) ledger.ending = undefined;
      if (component.calls)
        for (let index = 0; index < values.length; index += WEIGH_EVERY) ledger.weigh(values[index], values.length);
      const counts = ledger.countsOf(id);
      counts.out += countMessages(origins);
      if (!isBalanced(counts))
        throw new FatalError(`${id} has not accounted for all of its messages: ${JSON.stringify(counts)}`);
    }),
  );
}

/** Gives the operator what was set aside for it, while the chunk itself waits. */
function setAside(id: string, operator: Operator): Operator {
  const waiting: Chunk[] = [];
  return pipe(
    map((chunk: Chunk): Chunk => {
      const { ledger } = chunk;
      const { values = [], origins = [] } = ledger.aside.get(id) ?? {};
      ledger.aside.delete(id);
      waiting.push(chunk);
      return { values, origins, ledger };
    }),
    operator,
    map(() => waiting.shift()!),
  );
}

function flattened({ values, origins, ledger }: Chunk): Chunk {
  return { values, origins: origins.map(flatten), ledger };
}
