import type { Dispatcher } from 'undici';
import { FatalError } from './errors.ts';

/** Connections for HTTP, through the proxy that the environment names. The other side may stay silent for `silence` milliseconds. */
export async function openDispatcher(silence: number): Promise<Dispatcher> {
  const { EnvHttpProxyAgent, Pool } = await import('undici');
  const timeout = Math.ceil(silence);
  // The agent's own timeouts don't reach its connections to a proxy.
  const factory = (origin: string | URL, options: object): Dispatcher =>
    new Pool(origin, { ...options, headersTimeout: timeout, bodyTimeout: timeout });
  try {
    // Proxies commonly allow tunnels only to port 443.
    return new EnvHttpProxyAgent({ proxyTunnel: false, factory, clientFactory: factory });
  } catch {
    throw new FatalError('HTTP_PROXY and HTTPS_PROXY must be URLs, such as http://proxy:3128');
  }
}
