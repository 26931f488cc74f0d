import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { Duration } from '../core/duration.ts';
import { option } from '../core/options.ts';
import type { FlowPlan } from '../core/plan.ts';
import { schemaOption } from '../core/schema-option.ts';
import type { Placement } from './plan/placement.ts';
import type { Plan, StepSettings } from './plan/plan.ts';
import { lockOption, type StepDefaults, stepDefaultsOption } from './plan/step-options.ts';
import type { Trial } from './plan/step-work.ts';
import { type NoticeHook, type Notify, notifyOption, type NotifyOptions } from './schedule/notify.ts';
import { type Schedule, scheduleOption, type ScheduleOptions } from './schedule/schedule.ts';
import { type Home, moduleCalling } from './stage-address.ts';

/**
 * What a launch does when the instance has completed before.
 * - `params`: nothing. Done is done.
 * - `content`: it starts anew if the input is one that it hasn't completed.
 * - `run`: it starts anew.
 *
 * Without it, the launch does nothing if the input is verifiably unchanged, and is refused otherwise.
 */
export type Identity = 'params' | 'content' | 'run';

export interface BuildContext<Params> {
  params: Params;
  /** The time for which a schedule or a backfill has launched it. */
  scheduledAt: Date | undefined;
}

type LockNames = string | readonly string[];

export interface JobDefinition<Params> {
  name: string;
  /** Any Standard Schema. Parameters arrive as text. */
  params?: StandardSchemaV1<unknown, Params>;
  /** Parameters that may differ between executions of one instance. */
  nonIdentifying?: NoInfer<keyof Params & string>[];
  identity?: Identity;
  /** With false, an instance that has failed, stopped or crashed is refused. */
  restartable?: boolean;
  /** Names what no other job or step may have while this job runs. */
  lock?: LockNames | ((context: BuildContext<NoInfer<Params>>) => LockNames);
  /** How long it or a step waits for a lock before it fails. Default `1h`. */
  lockWait?: Duration;
  /** For each step that doesn't set them itself. A job that is one flow is one step. */
  stepDefaults?: StepDefaults;
  /** How long a run that should end waits out one outage before it fails. Default `2m`. */
  outageLimit?: Duration;
  schedule?: string | ScheduleOptions;
  notify?: string | NoticeHook | NotifyOptions;
  /** Runs afresh for each execution. It must be deterministic, and do no I/O. */
  build: (context: BuildContext<Params>) => FlowPlan | Plan;
}

/** Survives a second copy of the package, which `instanceof` would not. */
const BRAND = Symbol.for('millrace.job');

export interface Job {
  readonly [BRAND]: true;
  readonly name: string;
  readonly params: StandardSchemaV1 | undefined;
  readonly nonIdentifying: readonly string[];
  readonly identity: Identity | undefined;
  readonly restartable: boolean;
  readonly lock: LockNames | ((context: BuildContext<unknown>) => LockNames);
  readonly lockWait: number;
  readonly stepDefaults: StepSettings;
  readonly outageLimit: number;
  readonly schedule: Schedule | undefined;
  readonly notify: Notify | undefined;
  /** The absolute path of the module that exports it, if it was loaded by `loadJob`. */
  readonly module?: string | undefined;
  /** Where threads find it. */
  readonly home: Home | undefined;
  /** Set while it is only being tried out. */
  readonly trial?: Trial | undefined;
  /** Set while it runs in a process that shares its work with others. */
  readonly placement?: Placement | undefined;
  /** As the user wrote it. `JobPlan` calls it. */
  readonly build: JobDefinition<unknown>['build'];
}

const definitionOption = option.object({
  name: option.name,
  params: option.optional(schemaOption),
  nonIdentifying: option.withDefault(option.listOf(option.text), []),
  identity: option.optional(option.oneOf('params', 'content', 'run')),
  restartable: option.withDefault(option.boolean, true),
  lock: option.withDefault(
    (value, label) => (typeof value === 'function' ? value : lockOption(value, label)) as Job['lock'],
    [],
  ),
  lockWait: option.withDefault(option.duration, '1h'),
  stepDefaults: stepDefaultsOption,
  outageLimit: option.withDefault(option.duration, '2m'),
  schedule: option.optional(scheduleOption),
  notify: option.optional(notifyOption),
  build: option.function,
});

/** Defines a job: the default export of a flow module. */
export function job<Params = Record<string, never>>(definition: JobDefinition<Params>): Job {
  const { build, ...settings } = definitionOption(definition, 'job()');
  return { [BRAND]: true, ...settings, home: moduleCalling(job), build: build as Job['build'] };
}

export function isJob(value: unknown): value is Job {
  return typeof value === 'object' && value !== null && BRAND in value;
}
