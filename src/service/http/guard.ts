import { hash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { BlockList, isIP } from 'node:net';
import { RefusedError } from '../../core/errors.ts';
import { keepSecret } from '../../core/secrets.ts';
import { Problem } from './problem.ts';

const SHORTEST_TOKEN = 16;
const MAKE_A_TOKEN = 'Set MILLRACE_TOKEN to a random secret, such as the output of: openssl rand -hex 32';

const FORWARDING_HEADER = /^(?:forwarded|via|x-forwarded-.*|x-real-ip|x-original-.*|x-envoy-.*|cf-connecting-ip)$/;

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

/** No name but `localhost` counts, since its owner may point any other at this machine. */
export function isLoopback(host: string): boolean {
  const address = host.replace(/^\[(.*)\]$/, '$1');
  const family = isIP(address);
  return family === 0 ? address.toLowerCase() === 'localhost' : LOOPBACK.check(address, family === 4 ? 'ipv4' : 'ipv6');
}

/**
 * Decides who may use the API. With a token, that is whoever sends it: it is never a cookie, so no browser sends it for
 * another site's page. Without one, it is this machine's programs, and pages that the service itself has served.
 */
export class Guard {
  readonly #digest: Buffer | undefined;

  /** `host` is the address on which the API is about to listen. */
  constructor(host: string, token: string | undefined) {
    if (token === undefined) {
      if (isLoopback(host)) return;
      throw new RefusedError(`other machines may reach ${host}, so the service needs a token there. ${MAKE_A_TOKEN}`);
    }
    keepSecret(token);
    if (token.length < SHORTEST_TOKEN || !/^[!-~]+$/.test(token))
      throw new RefusedError(
        `the token must have ${SHORTEST_TOKEN} or more ASCII characters, and no spaces. ${MAKE_A_TOKEN}`,
      );
    this.#digest = digestOf(token);
  }

  get needsToken(): boolean {
    return this.#digest !== undefined;
  }

  /** Why the request may not use the API, if it may not. */
  objection(request: IncomingMessage): Problem | undefined {
    if (this.#digest === undefined) return objectionWithoutToken(request);
    const given = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '')?.[1];
    if (given !== undefined && timingSafeEqual(digestOf(given), this.#digest)) return undefined;
    const reason = given ? 'the token is wrong' : "this needs the service's token, as 'Authorization: Bearer TOKEN'";
    return new Problem('unauthorized', reason, { headers: { 'WWW-Authenticate': 'Bearer' } });
  }
}

function objectionWithoutToken({ headers, httpVersion }: IncomingMessage): Problem | undefined {
  const forbidden = (what: string): Problem =>
    new Problem('forbidden', `a service with no token doesn't answer ${what}`);
  const { host = '', origin, referer, 'sec-fetch-site': site = 'none' } = headers;
  if (!isLoopback(host.replace(/:\d+$/, '')))
    return forbidden(`to the host name '${host}'. Use localhost, or set MILLRACE_TOKEN`);
  // A proxy on this machine would open the API to all who reach the proxy. Some add no header, but speak HTTP/1.0.
  if (httpVersion === '1.0' || Object.keys(headers).some((name) => FORWARDING_HEADER.test(name)))
    return forbidden('through a proxy. Set MILLRACE_TOKEN');
  const isOwn = (site === 'none' || site === 'same-origin') && (origin === undefined || origin === `http://${host}`);
  if (!isOwn) return forbidden("another site's page");
  // A proxy that leaves no mark still shows in the page's address, so whoever sets one up is told at the first look.
  return referer === undefined || referer.startsWith(`http://${host}/`)
    ? undefined
    : forbidden('a page at another address, such as that of a proxy. Set MILLRACE_TOKEN');
}

function digestOf(token: string): Buffer {
  return hash('sha256', token, 'buffer');
}
