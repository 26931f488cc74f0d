import { encode } from '../../core/codec.ts';
import { getValue, keys, scanValues, sortable } from '../../core/keyspace.ts';
import type { Part, Partition } from '../../core/partition.ts';
import type { State } from '../../core/store.ts';
import type { Change } from '../../engine/delivery.ts';
import { subUnit, type Unit } from '../plan/run-flow.ts';

/** What all partitions of a step have in common. It stays as it was first stored, but for more partitions. */
export interface Division {
  count: number;
  /** Of all in the flow that decides where a record goes. */
  rule: string;
  /** For lists of values: the index of the partition that has each, by its text. The last partition has all others. */
  listed?: [text: string, index: number][] | undefined;
  /** The ids of the sinks that get their rows from one writer, at the end. */
  consolidated: string[];
}

export interface PlannedPartition extends Partition {
  description: string | undefined;
  /** Set if the source has cut itself. */
  part?: Part | undefined;
  /** Set if it has only the records with these values. */
  values?: readonly unknown[] | undefined;
}

export interface StoredPlan extends Division {
  partitions: PlannedPartition[];
}

/** A partition's last commit. */
export interface Done {
  /** A digest of what each source has given it, by its id, for those that have one. */
  fingerprints: Record<string, string>;
}

/** Stands for an index, for the unit that consolidates. */
export const CONSOLIDATION = 'all';

export type Index = number | typeof CONSOLIDATION;

const prefixOf = ({ instance }: Unit): string => `${keys.work(instance)}partitions/`;
const divisionKey = (step: Unit): string => `${prefixOf(step)}division`;
const eachPrefix = (step: Unit): string => `${prefixOf(step)}each/`;
const doneKey = ({ instance }: Unit): string => `${keys.work(instance)}done`;

export function unitOfPartition(step: Unit, index: Index): Unit {
  return subUnit(step, 'partition', String(index));
}

export function planChanges(step: Unit, { partitions, ...division }: StoredPlan): Change[] {
  return [
    [divisionKey(step), encode(division)],
    ...partitions.map((each): Change => [eachPrefix(step) + sortable(each.index), encode(each)]),
  ];
}

export function loadDivision(state: State, step: Unit): Promise<Division | undefined> {
  return getValue(state, divisionKey(step));
}

export function loadPartition(state: State, step: Unit, index: number): Promise<PlannedPartition | undefined> {
  return getValue(state, eachPrefix(step) + sortable(index));
}

export async function loadPlan(state: State, step: Unit): Promise<StoredPlan | undefined> {
  const division = await loadDivision(state, step);
  if (!division) return undefined;
  const partitions: PlannedPartition[] = [];
  for await (const each of scanValues<PlannedPartition>(state, eachPrefix(step))) partitions.push(each);
  return { ...division, partitions };
}

export function doneChange(unit: Unit, done: Done): Change {
  return [doneKey(unit), encode(done)];
}

/** Undefined until the partition has completed. */
export function loadDone(state: State, unit: Unit): Promise<Done | undefined> {
  return getValue(state, doneKey(unit));
}

/** Those of a step's partitions that have not completed. */
export async function loadUndone(
  state: State,
  step: Unit,
  partitions: readonly PlannedPartition[],
): Promise<PlannedPartition[]> {
  const done = await state.get(partitions.map(({ index }) => doneKey(unitOfPartition(step, index))));
  return partitions.filter((_, at) => done[at] === undefined);
}
