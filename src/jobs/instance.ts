import { randomUUID } from 'node:crypto';
import { encode } from '../core/codec.ts';
import { getValue, keys } from '../core/keyspace.ts';
import type { State } from '../core/store.ts';
import type { Change } from '../engine/delivery.ts';
import type { InputMark } from './plan/inputs.ts';
import type { Unit } from './plan/run-flow.ts';
import type { Tally } from './summary.ts';

/** One piece of work that a job is asked to do. */
export interface Instance {
  id: string;
  subject: string;
  /**
   * Names its marker in the sink. A store's first instance of a subject has a name that any store would give it, so
   * that a store which was lost and made anew finds the marker, and is refused, rather than writing all rows again.
   */
  markerName: string;
  lastExecution?: string;
  /** For a plan that hasn't completed: the names of its steps, as it last ran. */
  steps?: string[] | undefined;
  /** Set if it was asked for with `newInstance`. The jobs that it runs as steps then start anew too. */
  isAnew?: true;
  /** The step of another job that last ran it. */
  startedBy?: string;
  completed?: InputMark & { at: Date; totals?: Tally };
  /** Set if an operator has closed it. */
  abandoned?: { at: Date };
}

export function createInstance(subject: string, isFirst: boolean): Instance {
  // It starts with the time, so that new work lies together in a store, however much that holds.
  const id = Date.now().toString(36).padStart(9, '0') + randomUUID().slice(-11);
  return { id, subject, markerName: `${subject}/${isFirst ? 'first' : id}` };
}

export function unitOf({ id, subject, markerName }: Instance): Unit {
  return { subject, instance: id, markerName };
}

export function instanceChange(instance: Instance): Change {
  return [keys.instance(instance.subject), encode(instance)];
}

/** A completed instance that gives its place to another can still be found by its input. */
export function replacementChanges(replaced: Instance | undefined): Change[] {
  const fingerprint = replaced?.completed?.fingerprint;
  return fingerprint === undefined ? [] : [[keys.completed(replaced!.subject, fingerprint), encode(replaced)]];
}

export function latestInstance(state: State, subject: string): Promise<Instance | undefined> {
  return getValue<Instance>(state, keys.instance(subject));
}
