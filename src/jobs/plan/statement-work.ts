import type { Sink, Source } from '../../core/channel.ts';
import { READ, WRITE } from '../../core/counts.ts';
import type { FlowPlan } from '../../core/plan.ts';
import type { GivenParams } from '../params.ts';
import { runFlow } from './run-flow.ts';
import type { StepWork } from './step-work.ts';
import { type FromEarlier, fromEarlier } from './step.ts';

/** A statement is a flow of one message, its values, so the sink's marker makes it take effect once. It counts no records. */
export function statementWork(sink: Sink<unknown>, values: FromEarlier<GivenParams>): StepWork<undefined> {
  return {
    kind: 'statement',
    description: sink.identity.replace(/^a statement /, ''),
    flow: (earlier) => flowOfOne(() => fromEarlier(values, earlier), sink),
    async run(context) {
      await runFlow(context.host, context.unit, context.flow());
      return { value: undefined };
    },
  };
}

function flowOfOne(make: () => unknown, sink: Sink<unknown>): FlowPlan {
  const source: Source<unknown, boolean> = {
    identity: "the statement's values",
    openReader: async (_context, wasRead = false) => ({
      async read() {
        if (wasRead) return 'end';
        wasRead = true;
        return { values: [make()], position: true };
      },
      close() {},
    }),
  };
  const lane = {
    name: READ,
    input: { id: READ, source, skipLimit: 0, skipRules: [] },
    after: [],
    stages: [],
    destination: { id: WRITE, identity: sink.identity },
    output: { sink, columns: undefined },
  };
  return { kind: 'flow', lanes: [lane], discards: [] };
}
