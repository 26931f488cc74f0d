import { workerData } from 'node:worker_threads';
import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { Duration } from '../core/duration.ts';
import { messageOf, MillraceError, RefusedError } from '../core/errors.ts';
import { option } from '../core/options.ts';
import type { FlowPlan } from '../core/plan.ts';
import { schemaOption } from '../core/schema-option.ts';
import { show } from '../core/show.ts';
import { addressStages, MOVE_THE_JOB, moduleCalling } from './stage-address.ts';

/**
 * What a launch does when the instance has completed before.
 * - `params`: nothing. Done is done.
 * - `content`: it starts anew if the input is one that it hasn't completed.
 * - `run`: it starts anew.
 *
 * Without it, the launch does nothing if the input is verifiably unchanged, and is refused otherwise.
 */
export type Identity = 'params' | 'content' | 'run';

export interface JobDefinition<Params> {
  name: string;
  /** Any Standard Schema. Parameters arrive as text. */
  params?: StandardSchemaV1<unknown, Params>;
  /** Parameters that may differ between executions of one instance. */
  nonIdentifying?: NoInfer<keyof Params & string>[];
  identity?: Identity;
  /** How long a run that should end waits out one outage before it fails. Default `2m`. */
  outageLimit?: Duration;
  /** Runs afresh for each execution. It must be deterministic, and do no I/O. */
  build: (context: { params: Params }) => FlowPlan;
}

/** Survives a second copy of the package, which `instanceof` would not. */
const BRAND = Symbol.for('millrace.job');

export interface Job {
  readonly [BRAND]: true;
  readonly name: string;
  readonly params: StandardSchemaV1 | undefined;
  readonly nonIdentifying: readonly string[];
  readonly identity: Identity | undefined;
  readonly outageLimit: number;
  /** The absolute path of the module that exports it, if it was loaded by `loadJob`. */
  readonly module?: string | undefined;
  /** Builds the flow from validated parameters. Whatever goes wrong in it is a refusal. */
  plan(params: unknown): FlowPlan;
}

const definitionOption = option.object({
  name: option.name,
  params: option.optional(schemaOption),
  nonIdentifying: option.withDefault(option.listOf(option.text), []),
  identity: option.optional(option.oneOf('params', 'content', 'run')),
  outageLimit: option.withDefault(option.duration, '2m'),
  build: option.function,
});

/** Defines a job: the default export of a flow module. */
export function job<Params = Record<string, never>>(definition: JobDefinition<Params>): Job {
  const { build: _build, ...settings } = definitionOption(definition, 'job()');
  const home = moduleCalling(job);
  const plan: Job['plan'] = (params) =>
    addressStages(buildPlan(definition, params as Params), settings.name, home, params);
  return { [BRAND]: true, ...settings, plan };
}

/** A module that runs its job when it is imported would do so again on each of a stage's threads, and on each of theirs. */
let mayBuild = !(workerData as { stageAddress?: unknown } | null | undefined)?.stageAddress;

/** The one way to build a flow on a stage's thread. */
export function planOnThread(found: Job, params: unknown): FlowPlan {
  mayBuild = true;
  try {
    return found.plan(params);
  } finally {
    mayBuild = false;
  }
}

export function isJob(value: unknown): value is Job {
  return typeof value === 'object' && value !== null && BRAND in value;
}

function buildPlan<Params>({ build }: JobDefinition<Params>, params: Params): FlowPlan {
  if (!mayBuild) throw new RefusedError(`the module runs a job when it is imported. ${MOVE_THE_JOB}`);
  let plan: Partial<FlowPlan> | undefined;
  try {
    plan = build({ params });
  } catch (error) {
    throw new RefusedError(
      error instanceof MillraceError ? error.message : `build() failed: ${messageOf(error)}${thrownAt(error)}`,
    );
  }
  if (plan?.kind === 'flow') return plan as FlowPlan;
  // Nobody will await it, so its failure must not bring the process down.
  if (plan instanceof Promise) plan.catch(() => {});
  throw new RefusedError(`build() must return a flow that ends with .write(sink), but it returned ${describe(plan)}`);
}

function describe(returned: unknown): string {
  if (returned instanceof Promise) return 'a promise: it must not be async';
  if (typeof returned === 'object' && returned !== null && 'write' in returned) return 'one with no sink';
  return show(returned);
}

function thrownAt(error: unknown): string {
  const place = error instanceof Error ? /^\s+at .*?([^\s(]+:\d+):\d+\)?$/m.exec(error.stack ?? '')?.[1] : undefined;
  return place ? ` (at ${place})` : '';
}
