export type { Flow } from '../flow/flow.ts';
