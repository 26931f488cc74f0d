import { RefusedError } from '../../core/errors.ts';
import { targetFor } from './compose.ts';
import type { Branch, Parallel, Pause, Plan, Sequence, Step } from './plan.ts';

/** A part of a plan that has a name, and so a state. */
export type Named = Step | Branch | Pause;

/** The way from the root to a part: for each level, how its parts relate, and which of them is taken. */
type Path = readonly { isOrdered: boolean; isCertain: boolean; index: number }[];

/** The named parts of a plan, and their order. Making one refuses a plan that can't run. */
export class Outline {
  readonly root: Plan;
  /** In the order in which they are written. */
  readonly parts = new Map<string, Named>();
  readonly #paths = new Map<string, Path>();

  constructor(root: Plan) {
    this.root = root;
    this.#visit(root, []);
    if (this.steps.length === 0) throw new RefusedError('the plan has no step');
    for (const part of this.parts.values()) if (part.kind === 'branch') this.#checkBranch(part);
  }

  get steps(): Step[] {
    return [...this.parts.values()].filter((part) => part.kind === 'step');
  }

  get hasPause(): boolean {
    return [...this.parts.values()].some(({ kind }) => kind === 'pause');
  }

  /** Whether the first has ended, if it runs at all, whenever the second begins. */
  comesBefore(first: string, second: string): boolean {
    const [one, other] = [this.#paths.get(first), this.#paths.get(second)];
    if (!one || !other || first === second) return false;
    const level = forkOf(one, other);
    // A step comes before its failure handler, and a branch before its targets.
    if (level === -1) return true;
    return other[level] !== undefined && one[level]!.isOrdered && one[level]!.index < other[level].index;
  }

  /** Whether they lie in different parts of one `parallel`. */
  runSideBySide(first: string, second: string): boolean {
    const one = this.#paths.get(first)!;
    const fork = one[forkOf(one, this.#paths.get(second)!)];
    return fork !== undefined && fork.isCertain && !fork.isOrdered;
  }

  /** False if it lies in a branch or a failure handler. */
  isCertain(name: string): boolean {
    return this.#paths.get(name)!.every(({ isCertain }) => isCertain);
  }

  #visit(plan: Plan, path: Path): void {
    const isGroup = plan.kind === 'sequence' || plan.kind === 'parallel';
    if (!isGroup) this.#add(plan, path);
    for (const [index, part] of partsOf(plan).entries())
      this.#visit(part, [...path, { isOrdered: plan.kind === 'sequence', isCertain: isGroup, index }]);
  }

  #add(part: Exclude<Plan, Sequence | Parallel>, path: Path): void {
    if (this.parts.has(part.name))
      throw new RefusedError(
        `the plan has '${part.name}' twice. Each step, branch and pause needs a name of its own, because its state is kept under it`,
      );
    this.parts.set(part.name, part);
    this.#paths.set(part.name, path);
  }

  #checkBranch(branch: Branch): void {
    const { name, on } = branch;
    if (typeof on === 'function') return;
    const refusal = (problem: string): RefusedError => new RefusedError(`branch('${name}') ${problem}`);
    if (this.parts.get(on.name) !== on || !this.comesBefore(on.name, name))
      throw refusal(`decides by '${on.name}', which doesn't come before it. Write sequence(step, branch(…))`);
    if (on.settings.onFailure && !targetFor(branch, 'failed', true))
      throw refusal(`has no target 'failed', although the job goes on when '${on.name}' fails`);
    if (!on.settings.onFailure && targetFor(branch, 'failed', true))
      throw refusal(
        `would never take 'failed', because the job ends if '${on.name}' fails. Give that step onFailure: 'continue'`,
      );
    if (on.work.kind !== 'function' && !targetFor(branch, 'completed'))
      throw refusal(`has no target 'completed', which is the outcome of '${on.name}' unless it fails`);
  }
}

/** The level at which the first leaves the second, or -1. */
function forkOf(one: Path, other: Path): number {
  return one.findIndex(({ index }, at) => index !== other[at]?.index);
}

function partsOf(plan: Plan): readonly Plan[] {
  if (plan.kind === 'step') return plan.settings.onFailure ? [plan.settings.onFailure] : [];
  if (plan.kind === 'branch') return Object.values(plan.targets);
  return plan.kind === 'pause' ? [] : plan.parts;
}
