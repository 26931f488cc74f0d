import type { Sink, Source } from '../../core/channel.ts';
import { whyUnstorable } from '../../core/codec.ts';
import { RowsRefusedError } from '../../core/errors.ts';
import type { FlowPlan, Input, LanePlan } from '../../core/plan.ts';
import { pathOf } from '../plan/child-run.ts';
import { withSink } from '../route-results.ts';
import { memorySink } from './memory-sink.ts';

/** A source or a sink of a flow. */
export interface Endpoint {
  /** Its stage, such as `read` or `write`. In a plan, its step comes first: `load/write`. */
  id: string;
  identity: string;
}

export function sinksOf({ lanes }: FlowPlan): Endpoint[] {
  return lanes.flatMap(({ destination }) => destination ?? []);
}

export function replaceInputs(plan: FlowPlan, replace: (input: Input) => Input): FlowPlan {
  return { ...plan, lanes: plan.lanes.map((lane) => (lane.input ? { ...lane, input: replace(lane.input) } : lane)) };
}

/** A service goes on past bad records, so its trial does too, although it ends as `--drain` does. */
export function forgiving(input: Input): Input {
  return input.polling ? { ...input, skipLimit: Infinity } : input;
}

/** Takes the place of the sinks of a flow, for as many of its executions as one store sees. */
export class Capture {
  readonly #sinks = new Map<string, { sink: Sink<unknown>; path: string }>();
  readonly #onRows: (sink: Endpoint, rows: unknown[]) => void;
  readonly #afterRows: (() => unknown) | undefined;

  /** The flow waits for what `afterRows` returns. */
  constructor(onRows: (sink: Endpoint, rows: unknown[]) => void, afterRows?: () => unknown) {
    this.#onRows = onRows;
    this.#afterRows = afterRows;
  }

  /** The sinks of other steps that have taken the place which this step's source reads. */
  writersOf({ identity }: Source<unknown>, path: string): Endpoint[] {
    return [...this.#sinks].flatMap(([id, each]) =>
      each.path !== path && each.sink.identity === identity ? { id, identity } : [],
    );
  }

  replaceSinks(plan: FlowPlan, path: string, isKept: (sink: Endpoint) => boolean = () => false): FlowPlan {
    const replace = (lane: LanePlan): LanePlan => {
      const sink = lane.destination && { id: pathOf(path, lane.destination.id), identity: lane.destination.identity };
      if (!sink || isKept(sink)) return lane;
      return withSink(lane, this.#sinkFor(sink, path, lane.output === undefined));
    };
    return { ...plan, lanes: plan.lanes.map(replace) };
  }

  #sinkFor({ id, identity }: Endpoint, path: string, isInStore: boolean): Sink<unknown> {
    const accept = (rows: unknown[]): void => {
      if (isInStore) refuseUnstorable(rows);
      this.#onRows({ id, identity }, rows);
    };
    if (!this.#sinks.has(id))
      this.#sinks.set(id, {
        sink: memorySink(identity, { accept, afterCommit: this.#afterRows }) as Sink<unknown>,
        path,
      });
    return this.#sinks.get(id)!.sink;
  }
}

function refuseUnstorable(rows: unknown[]): void {
  const refused = rows.map((row, index) => ({ index, error: whyUnstorable(row) })).filter(({ error }) => error);
  if (refused.length > 0) throw new RowsRefusedError(refused);
}
