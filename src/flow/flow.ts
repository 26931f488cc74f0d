import { Routing } from './methods/routing.ts';

/**
 * A flow that has a source but no sink yet. `T` is the type of its messages, and `Open` lists the originals of the
 * splits that no aggregate has closed, innermost first. Each method returns a new flow.
 */
export class Flow<T, Open extends unknown[] = []> extends Routing<T, Open> {}
