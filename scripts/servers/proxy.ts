import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

export type Verdict = 'before' | 'after' | number | false;

export interface Proxy {
  url: string;
  cuts: number;
  connections: number;
  open: number;
  close: () => void;
}

/**
 * Stands between a client and a throwaway server. `decide` sees what the client sends, and may cut the connection `before` the
 * server gets it or `after` the server has answered. A number lets that many bytes through, and then no more.
 */
export async function startProxy(target: string, decide: (sent: string) => Verdict): Promise<Proxy> {
  const url = new URL(target);
  const { hostname, port } = url;
  const sockets = new Set<Socket>();
  const proxy = { url: '', cuts: 0, connections: 0, open: 0, close };
  const listener = createServer({ noDelay: true }, (client) => {
    const server = connect({ port: Number(port), host: hostname, noDelay: true });
    let verdict: Verdict = false;
    proxy.connections++;
    proxy.open++;
    client.on('close', () => proxy.open--);
    for (const socket of [client, server]) {
      sockets.add(socket.on('error', () => {}));
      socket.on('close', () => [client, server].map((each) => each.destroy()));
    }
    client.on('data', (data) => {
      if (typeof verdict === 'number') return;
      const decided = decide(data.toString('latin1'));
      if (decided) proxy.cuts++;
      verdict ||= decided;
      if (verdict === 'before') client.destroy();
      else server.write(typeof verdict === 'number' ? data.subarray(0, verdict) : data);
    });
    // A server may answer the start of a transaction before it has reached the end.
    server.on('data', (data) => (verdict === 'after' ? setTimeout(() => client.destroy(), 200) : client.write(data)));
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  function close(): void {
    listener.close();
    for (const socket of sockets) socket.destroy();
  }
  url.host = `127.0.0.1:${(listener.address() as AddressInfo).port}`;
  proxy.url = url.href;
  return proxy;
}
