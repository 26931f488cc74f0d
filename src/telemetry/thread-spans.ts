import { getEnvironmentData, setEnvironmentData } from 'node:worker_threads';
import type { FlowName } from '../core/flow-view.ts';
import {
  attributesOf,
  divertCalls,
  type EndedCall,
  failing,
  masked,
  openTrace,
  shownMessage,
  type TracedSpan,
} from './tracing.ts';

/*
 * An SDK belongs to one thread, and a thread may be ended before it has exported anything. So a thread only notes its calls,
 * and its parent makes their spans. Those have no ids until then, so whoever is called is told of the step's span.
 */

const TRACE = 'millrace.trace';

/** In the parent, just before it starts a thread. Returns what makes the spans of that thread's calls. */
export function offerTrace(): (call: EndedCall) => void {
  const trace = openTrace();
  // A new thread gets a copy of this as it is when the thread is made. Undefined removes it.
  setEnvironmentData(TRACE, trace?.headers as Record<string, string>);
  return (call) => trace?.add(call);
}

/** In a thread: notes each call that ends, if its parent traces, until the returned function is called. */
export function noteCalls(flow: () => FlowName | undefined, note: (call: EndedCall) => void): () => void {
  const headers = getEnvironmentData(TRACE) as Record<string, string> | undefined;
  if (!headers) return () => {};
  return divertCalls(async ({ name, attributes }, call) => {
    const named = flow();
    const noted: EndedCall = {
      name,
      attributes: masked({ ...(named && attributesOf(named)), ...attributes }),
      startedAt: Date.now(),
      endedAt: 0,
    };
    const span: TracedSpan = {
      set: (more) => Object.assign(noted.attributes, masked(more)),
      fail: (type, message) => (noted.failure = [type, shownMessage(message)]),
      headers: () => headers,
    };
    try {
      return await call(span);
    } catch (error) {
      failing(span, error);
      throw error;
    } finally {
      note({ ...noted, endedAt: Date.now() });
    }
  });
}
