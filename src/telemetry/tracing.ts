import type * as Api from '@opentelemetry/api';
import { kindOf, messageOf } from '../core/errors.ts';
import type { FlowName } from '../core/flow-view.ts';
import { redact } from '../core/secrets.ts';

export type SpanAttributes = Record<string, string | number | undefined>;

export interface TracedSpan {
  set(attributes: SpanAttributes): void;
  /** Marks it as failed, with a short word for the kind of failure. */
  fail(type: string, message?: string): void;
  /** The headers that pass the trace on to whoever is called. */
  headers(): Record<string, string>;
}

export interface CallDescription {
  name: string;
  attributes: SpanAttributes;
  /** Keeps an SDK's own instrumentation from making a second span for the call. */
  isLeaf?: boolean;
}

/** A call that was made on another thread. It is plain data. */
export interface EndedCall extends CallDescription {
  startedAt: number;
  endedAt: number;
  failure?: [type: string, message: string];
}

type CallTaker = <T>(described: CallDescription, call: (span: TracedSpan) => Promise<T>) => Promise<T>;

/** What a flow's calls share. */
interface FlowScope {
  attributes: SpanAttributes;
  /** The span of its job or step, and how many more children that may get. */
  parent: Api.Span | undefined;
  room: number;
}

/** Where every copy of the API keeps the SDK that has been registered. */
const REGISTERED = Symbol.for('opentelemetry.js.api.1');

/** The key by which an SDK's own instrumentation is told to make no span. It is `suppressTracing` of @opentelemetry/core. */
const SUPPRESSED = Symbol.for('OpenTelemetry SDK Context Key SUPPRESS_TRACING');

const FLOW = Symbol('the flow');

/** Tracing back ends refuse or cut very large traces, so a flow's further calls start traces of their own. */
const MAX_CHILDREN = 1000;

const LONGEST_MESSAGE = 500;

let api: typeof Api | undefined;
let diverted: CallTaker | undefined;
let loading: Promise<void> | undefined;

/** Loads the API if the user has registered an SDK. Without one it returns nothing, and nothing is ever loaded. */
export function loadTracing(): Promise<void> | undefined {
  if (api || !(globalThis as Record<symbol, { trace?: unknown } | undefined>)[REGISTERED]?.trace) return undefined;
  return (loading ??= import('@opentelemetry/api').then(
    (loaded) => void (api = loaded),
    () =>
      process.emitWarning(
        "Millrace makes no spans, as it can't load @opentelemetry/api. Run: npm install @opentelemetry/api",
      ),
  ));
}

export function attributesOf({ job, execution, step, partition }: FlowName): SpanAttributes {
  return {
    'millrace.job': job,
    'millrace.execution': execution,
    'millrace.step': step,
    'millrace.partition': partition,
  };
}

/** A job's or a step's span. `work` gets none if nothing is traced. */
export function traceWork<T>(
  name: string,
  attributes: SpanAttributes,
  work: (span?: TracedSpan) => Promise<T>,
): Promise<T> {
  if (!api) return work();
  return inSpan(api, name, { attributes: masked(attributes) }, api.context.active().deleteValue(FLOW), work);
}

/** Runs a flow. One that has no end runs outside of its job's span, so that not even others' spans pile up under it. */
export function traceFlow<T>(name: FlowName, isEndless: boolean, work: () => Promise<T>): Promise<T> {
  if (!api) return work();
  const active = api.context.active();
  const parent = api.trace.getSpan(active);
  const scope: FlowScope = { attributes: attributesOf(name), parent, room: isEndless ? 0 : MAX_CHILDREN };
  return api.context.with((isEndless ? api.trace.deleteSpan(active) : active).setValue(FLOW, scope), work);
}

/** Makes a call to the outside in a span, if the user has an OpenTelemetry SDK. Otherwise `describe` is not called, and `call` gets no span. */
export function traceCall<T>(describe: () => CallDescription, call: (span?: TracedSpan) => Promise<T>): Promise<T> {
  if (!api && !diverted) return call();
  const described = describe();
  const work = (span: TracedSpan): Promise<T> =>
    api && described.isLeaf
      ? api.context.with(api.context.active().setValue(SUPPRESSED, true), call, undefined, span)
      : call(span);
  if (diverted) return diverted(described, work);
  const active = api!.context.active();
  return inSpan(api!, described.name, callOptions(api!, active, described.attributes), active, work);
}

/** Has another take this thread's calls, until the returned function is called. */
export function divertCalls(take: CallTaker): () => void {
  diverted = take;
  return () => (diverted = undefined);
}

/** The span that is active now, for calls that are made elsewhere: the headers that name it, and a way to add them to it. */
export function openTrace(): { headers: Record<string, string>; add(call: EndedCall): void } | undefined {
  const loaded = api;
  if (!loaded) return undefined;
  const active = loaded.context.active();
  const scope: FlowScope = { attributes: {}, parent: loaded.trace.getSpan(active), room: MAX_CHILDREN };
  const outer = active.setValue(FLOW, scope);
  return {
    headers: headersOf(loaded, active),
    add({ name, attributes, startedAt, endedAt, failure }) {
      const options = { ...callOptions(loaded, outer, attributes), startTime: new Date(startedAt) };
      const { span, traced } = start(loaded, name, options, outer);
      if (failure) traced.fail(...failure);
      span.end(new Date(endedAt));
    },
  };
}

function callOptions(
  { trace, SpanKind }: typeof Api,
  active: Api.Context,
  attributes: SpanAttributes,
): Api.SpanOptions {
  const flow = active.getValue(FLOW) as FlowScope | undefined;
  const current = trace.getSpan(active);
  const isOwnTrace = flow !== undefined && (!current || current === flow.parent) && flow.room-- <= 0;
  return {
    kind: SpanKind.CLIENT,
    attributes: masked({ ...flow?.attributes, ...attributes }),
    ...(isOwnTrace && { root: true, links: flow.parent ? [{ context: flow.parent.spanContext() }] : [] }),
  };
}

async function inSpan<T>(
  loaded: typeof Api,
  name: string,
  options: Api.SpanOptions,
  outer: Api.Context,
  work: (span: TracedSpan) => Promise<T>,
): Promise<T> {
  const { span, inner, traced } = start(loaded, name, options, outer);
  try {
    return await loaded.context.with(inner, work, undefined, traced);
  } catch (error) {
    failing(traced, error);
    throw error;
  } finally {
    span.end();
  }
}

function start(
  loaded: typeof Api,
  name: string,
  options: Api.SpanOptions,
  outer: Api.Context,
): { span: Api.Span; inner: Api.Context; traced: TracedSpan } {
  const span = loaded.trace.getTracer('millrace').startSpan(redact(name), options, outer);
  const inner = loaded.trace.setSpan(outer, span);
  const traced: TracedSpan = {
    set: (attributes) => span.setAttributes(masked(attributes)),
    fail(type, message) {
      span.setAttribute('error.type', type);
      span.setStatus({ code: loaded.SpanStatusCode.ERROR, ...(message && { message: shownMessage(message) }) });
    },
    headers: () => headersOf(loaded, inner),
  };
  return { span, inner, traced };
}

function headersOf({ propagation }: typeof Api, context: Api.Context): Record<string, string> {
  const headers: Record<string, string> = {};
  propagation.inject(context, headers);
  return headers;
}

/** Work that was called off has not failed. */
export function failing(span: TracedSpan, error: unknown): void {
  if (kindOf(error) !== 'interrupted') span.fail(error instanceof Error ? error.name : 'Error', messageOf(error));
}

export function shownMessage(message: string = ''): string {
  return redact(message).slice(0, LONGEST_MESSAGE);
}

export function masked(attributes: SpanAttributes): Record<string, string | number> {
  return Object.fromEntries(
    Object.entries(attributes).flatMap(([name, value]) =>
      value === undefined ? [] : [[name, typeof value === 'string' ? redact(value) : value]],
    ),
  );
}
