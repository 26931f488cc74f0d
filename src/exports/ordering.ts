export type { Key, KeyValue, SortKey } from '../components/key-order.ts';
