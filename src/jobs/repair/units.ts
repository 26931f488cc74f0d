import type { State } from '../../core/store.ts';
import { type Instance, unitOf } from '../instance.ts';
import { CONSOLIDATION, loadDivision, unitOfPartition } from '../partitions/stored-plan.ts';
import { WHOLE_JOB } from '../plan/job-plan.ts';
import { loadPartStates, unitOfStep } from '../plan/part-state.ts';
import type { Unit } from '../plan/run-flow.ts';

export interface KnownUnit extends Unit {
  /** A partition and a consolidation have a lease of their own. The latter's records are those of the partitions again. */
  role: 'step' | 'partition' | 'consolidation';
}

/** The instance's own unit, that of each step which has begun, and those of their partitions. */
export async function loadUnits(state: State, instance: Instance | undefined): Promise<KnownUnit[]> {
  if (!instance) return [];
  const parts = [...(await loadPartStates(state, instance.id)).values()].filter(({ name }) => name !== WHOLE_JOB);
  const units: KnownUnit[] = [];
  for (const step of [unitOf(instance), ...parts.map((part) => unitOfStep(unitOf(instance), part))]) {
    units.push({ ...step, role: 'step' });
    const division = await loadDivision(state, step);
    if (!division) continue;
    for (let index = 0; index < division.count; index++)
      units.push({ ...unitOfPartition(step, index), role: 'partition' });
    units.push({ ...unitOfPartition(step, CONSOLIDATION), role: 'consolidation' });
  }
  return units;
}
