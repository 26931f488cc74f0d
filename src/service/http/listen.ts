import { once, setMaxListeners } from 'node:events';
import { createServer, type Server } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import { join } from 'node:path';
import { getRequestListener } from '@hono/node-server';
import { env } from '../../core/env.ts';
import { codeOf, messageOf, RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import type { Service } from '../service.ts';
import { apiApp, type App, webhookApp } from './apps.ts';
import { findInbounds } from './find-inbounds.ts';
import { FlowHistory } from './flow-history.ts';
import { Guard, isLoopback } from './guard.ts';
import { Slots } from './slots.ts';
import { tokenIn } from './token-file.ts';
import { Webhooks } from './webhooks.ts';

export interface ListenOptions {
  /** Default 4680. 0 is any that is free. */
  port?: number | undefined;
  /** Default `127.0.0.1`. Any address but loopback needs a token. */
  host?: string | undefined;
  /** Default: `MILLRACE_TOKEN`, the file at `MILLRACE_TOKEN_FILE`, or on loopback one that is made up in `.millrace/token`. */
  token?: string | undefined;
  /** Makes up no token: unless one is set, whatever connects from this machine is an operator, a proxy included. */
  trustLocal?: boolean | undefined;
  /** A second port, which has only the webhooks that check their callers, and so needs no token. */
  webhookPort?: number | undefined;
  webhookHost?: string | undefined;
}

export interface Listening {
  url: string;
  webhookUrl: string | undefined;
  /** Ends streams, and finishes the requests that are under way. */
  close(): Promise<void>;
}

/** How long the requests that are under way may delay a close. */
const CLOSE_WITHIN = 5000;

const portOption = option.define('a whole number from 0 to 65535', (value) =>
  Number.isInteger(value) && Number(value) >= 0 && Number(value) <= 65_535 ? Number(value) : undefined,
);
const listenOptions = option.object({
  port: option.withDefault(portOption, 4680),
  host: option.withDefault(option.text, '127.0.0.1'),
  token: option.optional(option.text),
  trustLocal: option.withDefault(option.boolean, false),
  webhookPort: option.optional(portOption),
  webhookHost: option.optional(option.text),
});

/** Serves the API, the dashboard and the webhooks of a service. */
export async function listen(service: Service, options: ListenOptions, ownFolder: string): Promise<Listening> {
  const { port, host, token, trustLocal, webhookPort, webhookHost } = listenOptions(options, 'serve()');
  if (webhookHost !== undefined && webhookPort === undefined)
    throw new RefusedError('--webhook-host needs --webhook-port');
  const given = token ?? (env('MILLRACE_TOKEN', '') || undefined);
  // Nothing in a request tells a program on this machine from a stranger behind a proxy or a tunnel that leaves no mark.
  const tokenFile = given === undefined && !trustLocal && isLoopback(host) ? join(ownFolder, 'token') : undefined;
  const guard = new Guard(host, tokenFile ? tokenIn(tokenFile) : given);
  const inbounds = await findInbounds(service);
  const webhooks = new Webhooks(inbounds, service);
  const history = new FlowHistory();
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  const servers: Server[] = [];

  async function open(app: App, at: number, address: string, flag: string): Promise<string> {
    const server = await serverFor(app, at, address, flag);
    servers.push(server);
    server.on('error', (error) => service.log.error(`the HTTP server can't take a connection: ${messageOf(error)}`));
    const bound = server.address() as AddressInfo;
    return `http://${isIPv6(bound.address) ? `[${bound.address}]` : bound.address}:${bound.port}`;
  }

  async function close(): Promise<void> {
    closing.abort();
    await Promise.all([...servers.splice(0).map(shut), history.stop()]);
    await webhooks.close();
  }

  try {
    const slots = { streams: new Slots(100, 'streams'), dryRuns: new Slots(2, 'dry runs') };
    const api = await apiApp({ service, guard, history, closing: closing.signal, ...slots }, webhooks);
    const url = await open(api, port, host, '--port');
    const webhookUrl =
      webhookPort === undefined
        ? undefined
        : await open(webhookApp(service, webhooks), webhookPort, webhookHost ?? '127.0.0.1', '--webhook-port');
    history.start();
    const names = inbounds.map(({ name }) => name);
    service.log.info({ url, tokenFile, webhookUrl, ...(names.length > 0 && { webhooks: names }) }, 'listening');
    return { url, webhookUrl, close };
  } catch (error) {
    await close();
    throw error;
  }
}

async function serverFor(app: App, port: number, host: string, flag: string): Promise<Server> {
  // Flows share this process, and must keep Node's own Request and Response.
  const listener = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  // An idle connection outlasts the 60 s of common proxies, so that none is closed just as a proxy reuses it.
  const server = createServer(
    { headersTimeout: 20_000, requestTimeout: 120_000, keepAliveTimeout: 75_000 },
    (incoming, outgoing) => void listener(incoming, outgoing),
  );
  try {
    await once(server.listen(port, host), 'listening');
    return server;
  } catch (error) {
    const reason = codeOf(error) === 'EADDRINUSE' ? `it is in use. Name another with ${flag}` : messageOf(error);
    throw new RefusedError(`the service can't listen on port ${port} of ${host}: ${reason}`);
  }
}

async function shut(server: Server): Promise<void> {
  // A connection whose request ends later would be kept alive.
  const sweeping = setInterval(() => server.closeIdleConnections(), 20);
  const deadline = setTimeout(() => server.closeAllConnections(), CLOSE_WITHIN);
  await once(server.close(), 'close');
  clearInterval(sweeping);
  clearTimeout(deadline);
}
