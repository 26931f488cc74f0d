import { RefusedError } from '../../core/errors.ts';
import { type Option, option } from '../../core/options.ts';
import { show } from '../../core/show.ts';
import { type Branch, isFlow, isPlan, type Plan, type Step, type TaskContext } from './plan.ts';

export const planOption: Option<Plan> = (value, label) => {
  if (isPlan(value)) return value;
  throw new RefusedError(`${label} must be a step, a task or a plan of them, but it is ${describe(value)}`);
};

function describe(value: unknown): string {
  if (isFlow(value)) return "a flow. Give it a name, as in step('load', flow)";
  if (typeof value === 'function') return "a function. Give it a name, as in task('notify', notify)";
  if (Array.isArray(value)) return 'a list. Spread it, as in sequence(...steps)';
  return value === undefined ? 'missing' : show(value);
}

const partsOf = (parts: Plan[], call: string): Plan[] =>
  parts.map((part, index) => planOption(part, `argument ${index + 1} of ${call}`));

/** Runs each part when the one before it has completed. With no parts it does nothing. */
export function sequence(...parts: Plan[]): Plan {
  return { kind: 'sequence', parts: partsOf(parts, 'sequence()') };
}

/** Runs the parts side by side. Each runs to its end, also if another fails. */
export function parallel(...parts: Plan[]): Plan {
  return { kind: 'parallel', parts: partsOf(parts, 'parallel()') };
}

/** Ends the execution as stopped, once. The next launch goes on from here. */
export function pause(name: string): Plan {
  return { kind: 'pause', name: option.name(name, 'the first argument of pause()') };
}

type Choice = string | number | boolean;

/** A plan for each choice, or for some of them and `otherwise`. */
export type Targets<Key extends string> =
  Readonly<Record<Key, Plan>> | Readonly<Partial<Record<Key, Plan>> & { otherwise: Plan }>;

type ChoiceOf<Value> = [NonNullable<Value>] extends [never]
  ? 'completed'
  : [NonNullable<Value>] extends [Choice]
    ? `${NonNullable<Value>}`
    : 'completed';

/** Runs the target that the decider names. The decision is made once, and kept when the job is resumed. */
export function branch<const Key extends Choice>(
  name: string,
  decide: (context: TaskContext) => Key | PromiseLike<Key>,
  targets: NoInfer<Targets<`${Key}`>>,
): Plan;
/** Runs the target that an earlier step's outcome names: `failed`, or else the word that it returned, or else `completed`. */
export function branch<Value>(
  name: string,
  on: Step<Value>,
  targets: NoInfer<Targets<ChoiceOf<Value>> & { readonly failed?: Plan }>,
): Plan;
export function branch(name: string, on: Branch['on'], given: object): Plan {
  const label = `branch('${option.name(name, 'the first argument of branch()')}')`;
  if (typeof on !== 'function' && on?.kind !== 'step')
    throw new RefusedError(`${label} needs a step or a function to decide by, but it has ${show(on)}`);
  const targets = option.recordOf(planOption)(given, `${label}: targets`);
  if (Object.keys(targets).length === 0) throw new RefusedError(`${label} has no target`);
  return { kind: 'branch', name, on, targets };
}

/** The key of the target for a choice. `otherwise` never hides a failure. */
export function targetFor({ targets }: Branch, choice: string, hasFailed: boolean = false): string | undefined {
  return [choice, ...(hasFailed ? [] : ['otherwise'])].find((key) => Object.hasOwn(targets, key));
}

export function isChoice(value: unknown): value is Choice {
  return ['string', 'number', 'boolean'].includes(typeof value);
}
