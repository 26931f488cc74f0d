import { listSink } from './flows.ts';

/** One of several list sinks in a flow, which refuses to write to one place twice. */
export const namedSink = (name: string, options = {}) => ({ ...listSink<unknown>(options), identity: name });
