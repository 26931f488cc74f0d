import { ChainWalk } from './chain-walk.ts';
import type { Endpoint } from './endpoint.ts';
import { NumberWalk } from './number-walk.ts';
import type { Place, Walk } from './walk.ts';

/** What a reader's walks may use. */
export interface Allowance {
  signal: AbortSignal;
  /** How much of the replies may be fetched ahead. */
  bytes: number;
}

export function openWalk(endpoint: Endpoint, { signal, bytes }: Allowance, from: Place | undefined): Walk {
  const rule = endpoint.settings.paginate;
  return 'first' in rule
    ? new NumberWalk(endpoint, rule, signal, bytes, from)
    : new ChainWalk(endpoint, rule, signal, bytes, from?.token, from?.passed);
}
