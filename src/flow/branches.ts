import type { StoreSink } from '../components/results.ts';
import type { Sink } from '../core/channel.ts';
import type { FlowPlan } from '../core/plan.ts';
import type { RouteKey } from '../components/fan-out/route.ts';
import type { Flow } from './flow.ts';

/* oxlint-disable typescript/no-explicit-any -- a receipt is a sink's own affair, and a branch may return any messages. */

/** A sink, or a function that leads the flow that it is given to one. */
export type SubFlow<T, Open extends unknown[] = []> = Sink<T, any> | StoreSink<T> | ((flow: Flow<T, Open>) => FlowPlan);

/** A sub-flow, or a function that returns its flow with no sink, which then leads back into the flow after the route. */
export type RouteBranch<T, Open extends unknown[]> =
  | Sink<T, any>
  | StoreSink<T>
  | ((flow: Flow<T, Open>) => FlowPlan | { readonly message?: unknown; readonly open?: Open; write: unknown });

type Label<Key> = `${Key & RouteKey}`;

/** For keys of a known few values: a branch for each, or else an `otherwise`. */
type Complete<Branches, Key> = string extends Key
  ? unknown
  : number extends Key
    ? unknown
    : 'otherwise' extends keyof Branches
      ? unknown
      : Record<Label<Key>, unknown>;

/** Refuses a branch that no key leads to, and a key that leads nowhere. */
export type Exactly<Branches, Key> = Complete<Branches, Key> & {
  [Name in keyof Branches]: Label<Name> extends Label<Key> | 'otherwise' ? unknown : never;
};

export type BranchesByKey<T, Open extends unknown[], Key> = {
  [Name in Label<Key> | 'otherwise']?: RouteBranch<T, Open>;
};

/** The members of a union whose field may have this value. */
type Narrowed<T, Field extends keyof T, Name> = T extends unknown ? (Name extends Label<T[Field]> ? T : never) : never;

export type BranchesByField<T, Open extends unknown[], Field extends keyof T> = {
  [Name in Label<T[Field]> | 'otherwise']?: RouteBranch<Name extends 'otherwise' ? T : Narrowed<T, Field, Name>, Open>;
};

type Returned<Branch> = Branch extends (flow: never) => infer Result ? Exclude<Result, FlowPlan> : never;
type MessageOf<Result> = Result extends Flow<infer T, any> ? T : never;

/** A finished flow if each branch ends in a sink, and otherwise a flow of what the others return. */
export type AfterRoute<Branches, Open extends unknown[]> = [Returned<Branches[keyof Branches]>] extends [never]
  ? FlowPlan
  : Flow<MessageOf<Returned<Branches[keyof Branches]>>, Open>;
