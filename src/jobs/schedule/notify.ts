import type { Duration } from '../../core/duration.ts';
import { RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import { keepSecret } from '../../core/secrets.ts';

const EVENTS = ['failure', 'deadline', 'missed', 'dead-letters'] as const;

export type NoticeEvent = (typeof EVENTS)[number];

/** What a hook is given, and a webhook is sent as JSON. It holds no parameters, messages or secrets. */
export interface Notice {
  /** The same each time that this notice is sent. */
  key: string;
  event: NoticeEvent;
  job: string;
  /** One line for a person. */
  text: string;
  /** Times are in ISO 8601. */
  at: string;
  /** How many events it stands for. The other fields describe the latest. */
  count: number;
  scheduledAt?: string | undefined;
  execution?: string | undefined;
  error?: { name: string; message: string } | undefined;
}

export type NoticeHook = (notice: Notice, context: { signal: AbortSignal }) => unknown;

export interface NotifyOptions {
  /** A URL to post to, or a function that gives it when it is needed. */
  webhook?: string | (() => string);
  headers?: Record<string, string> | (() => Record<string, string>);
  hook?: NoticeHook;
  /** Default: all events. */
  on?: readonly NoticeEvent[];
  /** The least time between two notices of one event and job. What happens meanwhile comes as one. Default `5m`. */
  atMostEvery?: Duration;
}

export interface Notify {
  readonly target: { hook: NoticeHook } | { url(): string; headers(): Record<string, string> };
  readonly on: readonly NoticeEvent[];
  readonly atMostEvery: number;
}

/** A webhook's URL is its credential, so a refusal doesn't show it. */
function urlOption(value: unknown, label: string): string {
  const url = typeof value === 'string' ? URL.parse(value) : null;
  if (!url || !/^https?:$/.test(url.protocol)) throw new RefusedError(`${label} must be an http:// or https:// URL`);
  keepSecret(value as string);
  return url.href;
}

function lazy<T>(check: (value: unknown, label: string) => T): (value: unknown, label: string) => () => T {
  return (value, label) => {
    if (typeof value === 'function') return () => check((value as () => unknown)(), label);
    const checked = check(value, label);
    return () => checked;
  };
}

const notifyShape = option.object({
  webhook: option.optional(lazy(urlOption)),
  headers: option.withDefault(lazy(option.recordOf(option.text)), {}),
  hook: option.optional(option.function),
  on: option.withDefault(option.listOf(option.oneOf(...EVENTS)), EVENTS),
  atMostEvery: option.withDefault(option.duration, '5m'),
});

/** Checks `job({ notify })`. Text is a webhook, and a function is a hook. */
export function notifyOption(value: unknown, label: string): Notify {
  const given = typeof value === 'string' ? { webhook: value } : typeof value === 'function' ? { hook: value } : value;
  const { webhook, headers, hook, ...rules } = notifyShape(given, label);
  if (!webhook === !hook) throw new RefusedError(`${label} must have either a webhook or a hook`);
  return { ...rules, target: webhook ? { url: webhook, headers } : { hook: hook as NoticeHook } };
}
