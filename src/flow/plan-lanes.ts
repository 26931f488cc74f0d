import type { Component } from '../core/component.ts';
import { READ, WRITE } from '../core/counts.ts';
import { RefusedError } from '../core/errors.ts';
import type { LanePlan, Output, Stage } from '../core/plan.ts';

export interface DraftLane {
  name: string;
  components: readonly Component[];
}

/** Gives each stage its id, and pairs each aggregate with its split. */
export function planLanes(lanes: readonly DraftLane[], output?: Output): LanePlan[] {
  const ordinals = new Map<string, number>();
  const ids = new Set([READ, WRITE]);
  const open: { aggregated: boolean }[] = [];

  function idOf({ kind, name }: Component): string {
    if (kind === 'results') return WRITE;
    const ordinal = (ordinals.get(kind) ?? 0) + 1;
    ordinals.set(kind, ordinal);
    const id = name ?? `${kind}-${ordinal}`;
    if (ids.has(id))
      throw new RefusedError(
        `the name '${id}' is taken by another stage of the flow. Give this ${kind} a name of its own`,
      );
    ids.add(id);
    return id;
  }

  const placed = lanes.map(({ name, components }, lane) =>
    components.map((component, index) => {
      const id = lane > 0 && index === 0 ? name : idOf(component);
      const depth = open.length;
      if (component.nesting === 1) open.push({ aggregated: false });
      const splits = [...open];
      if (component.nesting === -1) {
        const closed = open.pop();
        if (!closed) throw new RefusedError(`${id} has no split() before it whose parts it could gather`);
        closed.aggregated = true;
      }
      return { id, component, depth, splits };
    }),
  );

  return lanes.map(({ name }, lane) => {
    const stages = placed[lane]!.map(({ id, component, depth, splits }): Stage => ({
      id,
      component,
      depth,
      aggregated: splits.map((split) => split.aggregated),
    }));
    return output && lane === lanes.length - 1 ? { name, stages, output } : { name, stages };
  });
}
