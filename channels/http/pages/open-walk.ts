import { ChainWalk } from './chain-walk.ts';
import type { Endpoint } from './endpoint.ts';
import { NumberWalk } from './number-walk.ts';
import type { Token, Walk } from './walk.ts';

/** What a reader's walks may use. */
export interface Allowance {
  signal: AbortSignal;
  /** How much of the replies may be fetched ahead. */
  bytes: number;
}

export function openWalk(endpoint: Endpoint, { signal, bytes }: Allowance, from: Token, passed?: Token): Walk {
  const rule = endpoint.settings.paginate;
  return 'first' in rule
    ? new NumberWalk(endpoint, rule, signal, bytes, from as number | undefined)
    : new ChainWalk(endpoint, rule, signal, bytes, from, passed);
}
