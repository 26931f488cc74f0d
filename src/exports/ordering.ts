export type { Key, KeyValue, SortKey } from '../components/key-order.ts';
export type { Joined, JoinOptions, JoinType } from '../components/ordered/join.ts';
export type { Match, MatchOptions } from '../components/ordered/match/match.ts';
export type { OrderedOptions } from '../components/ordered/sizes.ts';
