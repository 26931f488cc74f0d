import { isDeepStrictEqual } from 'node:util';
import { type Graph, type Node, SINK, SOURCE } from './shape.ts';

/** What defines a stage outweighs what its branches have in them, and that outweighs all that its neighbours say. */
const WEIGHT = { signature: 1e9, branches: 1e4 };

/** Compares a flow with the one that has left state. Each method says what is wrong for a stage of the earlier one, if anything. */
export class Likeness {
  readonly #was: Graph;
  readonly #is: Graph;

  constructor(was: Graph, is: Graph) {
    this.#was = was;
    this.#is = is;
  }

  /** Whether its id still names the same stage. */
  whyLost(old: Node, it: string = 'it'): string | undefined {
    const now = this.#is.get(old.id);
    if (now?.kind !== old.kind) return `${it} is no longer in the flow`;
    if (now.isNamed) return undefined;
    const [before, after] = [peersOf(old, this.#was), peersOf(old, this.#is)];
    // The id is an ordinal. It must fit better than any other, and no other earlier stage may fit it better.
    const fit = this.#fit(old, now);
    const rivals = [
      ...after.filter((other) => other !== now).map((other) => this.#fit(old, other)),
      ...before.filter((other) => other !== old).map((other) => this.#fit(other, now)),
    ];
    const isClear = rivals.every((rival) => rival < fit || (rival === fit && before.length === after.length));
    return isClear ? undefined : `${it} can't be told from the flow's other ${old.kind} stages`;
  }

  /** A stage in a branch has its id from the fan-outs around it. Returns one whose id may now name another. */
  lostFanOut(old: Node): Node | undefined {
    if (old.isNamed || !this.#is.get(old.id)) return undefined;
    return this.#was.fanOutsAround(old).findLast((fanOut) => this.whyLost(fanOut));
  }

  /** Whether the messages that it holds can go on from where they are. */
  whyMoved(old: Node): string | undefined {
    const now = this.#is.get(old.id)!;
    const isSameSplit = ([id]: Node['splits'][number]): boolean => this.whyLost(this.#was.get(id)!) === undefined;
    if (!isDeepStrictEqual(old.splits, now.splits) || !old.splits.every(isSameSplit))
      return 'the splits and aggregates around it have changed';
    const [wasBefore, wasAfter] = [this.#was.before(old), this.#was.after(old)];
    const [isBefore, isAfter] = [this.#is.before(now), this.#is.after(now)];
    const isNewGatherer = (node: Node): boolean =>
      node.kind === 'aggregate' && !this.#was.get(node.id) && old.splits.some(([id]) => id === node.splits.at(-1)?.[0]);
    const gatherer = this.#is.nodes.find((node) => isNewGatherer(node) && !isAfter.includes(node));
    if (gatherer) return `the new '${gatherer.id}' would wait for them in vain`;
    const moved = (from: Node[], left: Node[], to: Node[], arrived: Node[]): Node | undefined =>
      from.find((node) => countOf(node, left) < countOf(node, from) && countOf(node, arrived) > countOf(node, to));
    const twice = moved(wasBefore, isBefore, wasAfter, isAfter);
    if (twice) return `'${twice.id}' has moved behind it, and would get them twice`;
    const never = moved(wasAfter, isAfter, wasBefore, isBefore);
    return never && `'${never.id}' has moved in front of it, and would never get them`;
  }

  #fit(old: Node, now: Node): number {
    return (
      (old.signature !== undefined && old.signature === now.signature ? WEIGHT.signature : 0) +
      inCommon(this.#was.branchesOf(old), this.#is.branchesOf(now)) * WEIGHT.branches +
      inCommon(this.#was.before(old), this.#is.before(now)) +
      inCommon(this.#was.after(old), this.#is.after(now))
    );
  }
}

/** The unnamed stages that take their ordinals from the same count. */
function peersOf({ id, kind }: Node, { nodes }: Graph): Node[] {
  const stem = (of: string): string => of.replace(/\d+$/, '');
  return nodes.filter((node) => node.kind === kind && (!node.isNamed || node.id === id) && stem(node.id) === stem(id));
}

/** How many of the nodes are, as far as can be told, this one. */
function countOf(node: Node, nodes: Node[]): number {
  if (node.kind === SOURCE || node.kind === SINK) return 0;
  if (node.isNamed) return nodes.filter(({ id }) => id === node.id).length;
  if (node.signature === undefined && !node.holds && !node.remembers) return 0;
  return nodes.filter(({ kind, signature }) => kind === node.kind && signature === node.signature).length;
}

/** Counts the stages that two lists share, once by their kind and once more by what defines them. */
function inCommon(some: Node[], others: Node[]): number {
  const traitsOf = ({ id, kind, isNamed, signature }: Node): string[] => [
    kind,
    isNamed && kind !== SINK ? id : `${kind} ${signature}`,
  ];
  const left = others.flatMap(traitsOf);
  return some.flatMap(traitsOf).filter((trait) => {
    const index = left.indexOf(trait);
    return index >= 0 && left.splice(index, 1).length > 0;
  }).length;
}
