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

/**
 * Makes a call to the outside in a span, if the user has an OpenTelemetry SDK. Otherwise `describe` is not called, and `call`
 * gets no span. With `isLeaf`, an SDK's own instrumentation makes no second span for it.
 */
export function traceCall<T>(
  describe: () => { name: string; attributes: SpanAttributes; isLeaf?: boolean },
  call: (span?: TracedSpan) => Promise<T>,
): Promise<T> {
  if (!api) return call();
  const { context, trace, SpanKind } = api;
  const { name, attributes, isLeaf } = describe();
  const active = context.active();
  const flow = active.getValue(FLOW) as FlowScope | undefined;
  const current = trace.getSpan(active);
  const isOwnTrace = flow !== undefined && (!current || current === flow.parent) && flow.room-- <= 0;
  const options: Api.SpanOptions = {
    kind: SpanKind.CLIENT,
    attributes: masked({ ...flow?.attributes, ...attributes }),
    ...(isOwnTrace && { root: true, links: flow.parent ? [{ context: flow.parent.spanContext() }] : [] }),
  };
  return inSpan(api, name, options, active, (span) =>
    isLeaf ? context.with(context.active().setValue(SUPPRESSED, true), call, undefined, span) : call(span),
  );
}

async function inSpan<T>(
  { context, propagation, trace, SpanStatusCode }: typeof Api,
  name: string,
  options: Api.SpanOptions,
  outer: Api.Context,
  work: (span: TracedSpan) => Promise<T>,
): Promise<T> {
  const span = trace.getTracer('millrace').startSpan(redact(name), options, outer);
  const inner = trace.setSpan(outer, span);
  const traced: TracedSpan = {
    set: (attributes) => span.setAttributes(masked(attributes)),
    fail(type, message) {
      span.setAttribute('error.type', type);
      span.setStatus({
        code: SpanStatusCode.ERROR,
        ...(message && { message: redact(message).slice(0, LONGEST_MESSAGE) }),
      });
    },
    headers() {
      const headers: Record<string, string> = {};
      propagation.inject(inner, headers);
      return headers;
    },
  };
  try {
    return await context.with(inner, work, undefined, traced);
  } catch (error) {
    if (kindOf(error) !== 'interrupted') traced.fail(error instanceof Error ? error.name : 'Error', messageOf(error));
    throw error;
  } finally {
    span.end();
  }
}

function masked(attributes: SpanAttributes): Api.Attributes {
  return Object.fromEntries(
    Object.entries(attributes).flatMap(([name, value]) =>
      value === undefined ? [] : [[name, typeof value === 'string' ? redact(value) : value]],
    ),
  );
}
