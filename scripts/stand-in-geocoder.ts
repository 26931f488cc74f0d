import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';

export interface StandInOptions {
  /** More requests than this in any second are refused with 429. */
  perSecond: number;
  /** Replies take up to this many milliseconds. */
  longestReply: number;
}

export interface StandIn {
  url: string;
  /** When each request that it accepted arrived, in milliseconds. */
  accepted: number[];
  readonly refused: number;
  close(): void;
}

/** A provider on loopback that speaks Nominatim's search protocol. It makes its places up, the same for each address. */
export async function startStandInGeocoder({ perSecond, longestReply }: StandInOptions): Promise<StandIn> {
  const accepted: number[] = [];
  let refused = 0;
  const server = createServer((request, response) => {
    const now = performance.now();
    const { pathname, searchParams } = new URL(request.url!, 'http://localhost');
    const address = searchParams.get('q');
    if (pathname !== '/search' || !address) {
      response.writeHead(pathname === '/search' ? 400 : 404).end();
    } else if (now - (accepted.at(-perSecond) ?? -Infinity) < 1000) {
      refused++;
      response.writeHead(429, { 'retry-after': '1' }).end();
    } else {
      accepted.push(now);
      response.setHeader('content-type', 'application/json; charset=utf-8');
      setTimeout(() => response.end(JSON.stringify([placeAt(address)])), Math.random() * longestReply);
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    accepted,
    get refused() {
      return refused;
    },
    close: () => server.close().closeAllConnections(),
  };
}

export function placeAt(address: string): { place_id: number; lat: string; lon: string; display_name: string } {
  const digest = createHash('sha256').update(address).digest();
  const degrees = (offset: number, from: number, span: number): string =>
    (from + (span * digest.readUInt32BE(offset)) / 2 ** 32).toFixed(7);
  return { place_id: digest.readUInt32BE(0), lat: degrees(4, 45, 10), lon: degrees(8, 0, 15), display_name: address };
}
