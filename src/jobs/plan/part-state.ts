import { encode } from '../../core/codec.ts';
import type { ErrorReport } from '../../core/fault.ts';
import { keys, scanValues } from '../../core/keyspace.ts';
import type { State } from '../../core/store.ts';
import type { Change } from '../../engine/delivery.ts';
import { noTally, type Tally } from '../summary.ts';
import { WHOLE_JOB } from './job-plan.ts';
import type { StepOutcome } from './plan.ts';
import { subUnit, type Unit } from './run-flow.ts';

/** What an instance knows of one step, branch or pause of its plan, over all executions. */
export interface PartState {
  name: string;
  kind: string;
  /** `begun`: it is running, or has stopped, failed or crashed. `handled`: it has failed, and the plan has gone on. */
  status: 'begun' | 'completed' | 'handled';
  /** How often an `always` step has ended and begun anew. */
  round: number;
  /** In this round, less those that ended in a stop. */
  starts: number;
  /** As they were when it last ended. */
  totals: Tally;
  value?: unknown;
  error?: ErrorReport | undefined;
  /** For a branch: the key of its target. */
  choice?: string;
  /** For a flow that has completed: a digest of what each source gave, by its id. */
  fingerprints?: Record<string, string> | undefined;
  /** For a task: the identities of the plan's sources whose files changed while it ran. */
  touched?: string[] | undefined;
}

export type PartStates = Map<string, PartState>;

const prefixOf = (instance: string): string => `${keys.work(instance)}plan/`;

export function newState(name: string, kind: string, round: number = 0): PartState {
  return { name, kind, status: 'begun', round, starts: 0, totals: noTally() };
}

export function stateChange(instance: string, state: PartState): Change {
  return [prefixOf(instance) + state.name, encode(state)];
}

export async function loadPartStates(state: State, instance: string): Promise<PartStates> {
  const states: PartStates = new Map();
  for await (const each of scanValues<PartState>(state, prefixOf(instance))) states.set(each.name, each);
  return states;
}

/** Undefined until the step has ended for good. */
export function outcomeOf(state: PartState | undefined): StepOutcome | undefined {
  if (!state || state.status === 'begun') return undefined;
  const { status, totals, value, error } = state;
  return { status: status === 'completed' ? status : 'failed', ...totals, value, ...(error && { error }) };
}

/** A job that is one flow has no unit but its instance. */
export function unitOfStep(instance: Unit, { name, round }: Pick<PartState, 'name' | 'round'>): Unit {
  return name === WHOLE_JOB ? instance : subUnit(instance, 'step', name, round);
}
