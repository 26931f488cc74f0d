import { deepStrictEqual } from 'node:assert';
import { createHmac, randomUUID } from 'node:crypto';
import { connect } from 'node:net';
import { join } from 'node:path';
import { openStore, readResults } from 'millrace';
import { compete, type Contender } from './support/contest.ts';
import { type Finished, projectFile } from './support/programs.ts';
import { type Serving, withService } from './support/service.ts';

const COUNT = Number(process.env.BENCH_COUNT || 200_000);
const CONNECTIONS = Number(process.env.BENCH_CONNECTIONS || 256);
const SECRET = 'a secret for the benchmark';

/** Each run ends with the last answer. Meanwhile a flow in the same process reads the queue, and writes results. */
export async function benchWebhooks(base: string): Promise<void> {
  const bare: Contender = () => withService([projectFile('bench/peers/bare-handler.js')], {}, (at) => post(at, true));
  const millrace =
    (isSigned: boolean): Contender =>
    (folder) => {
      const store = join(folder, 'store.db');
      const args = [projectFile('dist/cli.js'), 'serve', projectFile('bench/flows/webhooks.js'), '--store', store];
      const env = { SIGNED: isSigned ? 'yes' : '', WEBHOOK_SECRET: SECRET };
      return withService([...args, '--port', '0', '--trust-local'], env, async (service) => {
        const finished = await post(service, isSigned);
        await checkResults(store);
        return finished;
      });
    };
  await compete(base, {
    title: `${COUNT.toLocaleString('en')} webhooks of 300 bytes, on ${CONNECTIONS} connections`,
    count: COUNT,
    rounds: 3,
    contenders: { 'Bare handler': bare, Durable: millrace(false), 'Durable, signed, with ids': millrace(true) },
    targets: [
      ['Durable', 0.5, 'Bare handler'],
      ['Durable, signed, with ids', 0.5, 'Bare handler'],
    ],
  });
}

function requestOf(id: number, host: string, isSigned: boolean): Buffer {
  const body = JSON.stringify({
    id,
    type: 'order.created',
    created: new Date(1_767_225_600_000 + id * 1000),
    customer: { id: id % 9973, email: `customer-${id % 9973}@example.com`, country: 'DE' },
    lines: [1, 2, 3].map((line) => ({ sku: `SKU-${(id * line) % 5000}`, quantity: line, price: '19.90' })),
  });
  const headers = [`Host: ${host}`, 'Content-Type: application/json', `Content-Length: ${body.length}`];
  if (isSigned) {
    const signature = createHmac('sha256', SECRET).update(body).digest('hex');
    headers.push(`X-Hub-Signature-256: sha256=${signature}`, `X-GitHub-Delivery: ${randomUUID()}`);
  }
  return Buffer.from(['POST /webhooks/orders HTTP/1.1', ...headers, '', body].join('\r\n'));
}

/** The requests are made beforehand and written to plain sockets, so that the server is what is measured. */
async function post(service: Serving, isSigned: boolean): Promise<Finished> {
  const { host, hostname, port } = service.url;
  const requests = Array.from({ length: COUNT }, (_, id) => requestOf(id, host, isSigned));
  let sent = 0;
  const connection = (): Promise<void> =>
    new Promise((resolve, reject) => {
      const socket = connect({ host: hostname, port: Number(port), noDelay: true }).on('error', reject);
      const next = (): unknown => (sent < COUNT ? socket.write(requests[sent++]!) : socket.end(resolve));
      socket.on('connect', next).on('data', (data: Buffer) => {
        const reply = data.toString('latin1');
        if (reply.startsWith('HTTP/1.1 202') && reply.endsWith('\r\n\r\n')) next();
        else socket.destroy(new Error(`a webhook was answered with ${reply}`));
      });
    });
  const startedAt = performance.now();
  await Promise.all(Array.from({ length: CONNECTIONS }, connection));
  return { seconds: (performance.now() - startedAt) / 1000, stdout: '', megabytes: service.megabytes() };
}

async function checkResults(path: string): Promise<void> {
  const store = await openStore(path);
  const ids: number[] = [];
  for await (const { value } of readResults<number>(store, 'orders', {
    follow: true,
    signal: AbortSignal.timeout(60_000),
  }))
    if (ids.push(value) === COUNT) break;
  await store.close();
  deepStrictEqual([ids.length, new Set(ids).size], [COUNT, COUNT]);
}
