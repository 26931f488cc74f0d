import { createHash } from 'node:crypto';
import { type Provider, startProvider } from './stand-in-provider/server.ts';

export interface StandInOptions {
  /** More requests than this in any second are refused with 429. */
  perSecond: number;
  /** Replies take up to this many milliseconds. */
  longestReply: number;
}

/** A provider on loopback that speaks Nominatim's search protocol. It makes its places up, the same for each address. */
export function startStandInGeocoder({ perSecond, longestReply }: StandInOptions): Promise<Provider> {
  const limit = { kind: 'sliding window', count: perSecond } as const;
  return startProvider({ limit, longestReply, retryAfter: 1 }, ({ pathname, searchParams }) => {
    const address = searchParams.get('q');
    return pathname !== '/search' ? [404] : address ? [200, [placeAt(address)]] : [400];
  });
}

export function placeAt(address: string): { place_id: number; lat: string; lon: string; display_name: string } {
  const digest = createHash('sha256').update(address).digest();
  const degrees = (offset: number, from: number, span: number): string =>
    (from + (span * digest.readUInt32BE(offset)) / 2 ** 32).toFixed(7);
  return { place_id: digest.readUInt32BE(0), lat: degrees(4, 45, 10), lon: degrees(8, 0, 15), display_name: address };
}
