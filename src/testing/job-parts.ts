import { READ, WRITE } from '../core/counts.ts';
import { RefusedError } from '../core/errors.ts';
import { type FlowPlan, inputsOf } from '../core/plan.ts';
import { pathOf } from '../jobs/plan/child-run.ts';
import type { PlanTree } from '../jobs/plan/children.ts';
import { outsideInputs } from '../jobs/plan/inputs.ts';
import type { Step } from '../jobs/plan/plan.ts';
import { type Endpoint, sinksOf } from '../jobs/trial/replace-channels.ts';

/** A flow that depends on an outcome is taken to have one source and one sink, until it has been built. */
const NOT_YET_KNOWN = 'not known until it runs';

/** The steps, sources and sinks that a test can name. */
export class JobParts {
  readonly isPolling: boolean;
  /** Whether the job is one flow with one source. */
  readonly isOneSource: boolean;
  /** The sources that are known to be fed by no earlier step. */
  readonly outsideSources: Pick<Endpoint, 'id'>[] = [];
  readonly #steps = new Map<string, Step>();
  readonly #flows = new Map<string, { sources: Endpoint[]; sinks: Endpoint[] }>();

  constructor(tree: PlanTree) {
    this.#addTree(tree, '');
    this.isPolling = tree.plan.isPolling;
    this.isOneSource = tree.plan.onlyFlow !== undefined && this.sources.length === 1;
    if (this.outsideSources.length === 0) this.outsideSources.push(...this.sources);
  }

  get sources(): Endpoint[] {
    return [...this.#flows].flatMap(([path, { sources }]) => (this.#isStatement(path) ? [] : sources));
  }

  get sinks(): Endpoint[] {
    return [...this.#flows.values()].flatMap(({ sinks }) => sinks);
  }

  add(flow: FlowPlan, path: string): void {
    const sources = inputsOf(flow).map(({ id, source: { identity } }) => ({ id, identity }));
    this.#set(path, sources, sinksOf(flow));
  }

  /** Whether it belongs to a step that runs again at each restart. */
  isRepeated({ id }: Endpoint): boolean {
    return [...this.#steps].some(([path, { settings }]) => settings.always && id.startsWith(`${path}/`));
  }

  refuseUnknownStep(path: string): void {
    if (path !== '' && this.#steps.has(path)) return;
    throw new RefusedError(`the job has no step '${path}'. It has ${[...this.#steps.keys()].join(', ') || 'none'}`);
  }

  #addTree({ plan, children }: PlanTree, outer: string): void {
    for (const step of plan.steps) {
      const path = pathOf(outer, step.name);
      const [flow, child] = [plan.previews.get(step.name), children.get(step.name)];
      if (!this.#steps.has(path)) this.#steps.set(path, step);
      if (flow) this.add(flow, path);
      else if (child) this.#addTree(child, path);
      else if (step.work.flow ?? step.work.child)
        this.#set(path, [{ id: READ, identity: NOT_YET_KNOWN }], [{ id: WRITE, identity: NOT_YET_KNOWN }]);
    }
    for (const { step, id } of outsideInputs(plan, plan.previews))
      if (!this.#isStatement(pathOf(outer, step))) this.outsideSources.push({ id: pathOf(pathOf(outer, step), id) });
  }

  #set(path: string, sources: Endpoint[], sinks: Endpoint[]): void {
    const within = ({ id, identity }: Endpoint): Endpoint => ({ id: pathOf(path, id), identity });
    this.#flows.set(path, { sources: sources.map(within), sinks: sinks.map(within) });
  }

  #isStatement(path: string): boolean {
    return this.#steps.get(path)?.work.kind === 'statement';
  }
}
