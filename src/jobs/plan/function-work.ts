import { decode, encode, whyUnstorable } from '../../core/codec.ts';
import { FatalError } from '../../core/errors.ts';
import { callUser } from './call-user.ts';
import { isFlow, isPlan, type TaskContext } from './plan.ts';
import type { StepWork } from './step-work.ts';

/** Each value is loaded by each execution, and sent to each thread. */
const LARGEST_VALUE = 64 * 1024;

export function functionWork(call: (context: TaskContext) => unknown, isReadOnly: boolean): StepWork {
  return {
    kind: 'function',
    hasEffects: !isReadOnly,
    run: async (context) => ({ value: asStored(await callUser(context.host, context, call)) }),
  };
}

/** Later steps get the same value, whether or not the job was resumed in between. */
function asStored(value: unknown): unknown {
  if (value === undefined) return undefined;
  if (isFlow(value) || isPlan(value))
    throw new FatalError(
      "it has returned a flow or a plan, which a task doesn't run. Give a flow to step(), and choose a plan with branch()",
    );
  const advice = 'Return only what later steps need, or nothing';
  const error = whyUnstorable(value);
  if (error) throw new FatalError(`what a task returns is stored, but ${error.message}. ${advice}`);
  const text = encode(value);
  const size = Buffer.byteLength(text);
  if (size <= LARGEST_VALUE) return decode(text);
  throw new FatalError(
    `what a task returns is stored, and may take ${LARGEST_VALUE} bytes, but it takes ${size}. ${advice}`,
  );
}
