import { strictEqual } from 'node:assert';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Summary } from 'millrace';
import { seedCustomers } from '../scripts/seed-customers.ts';
import { startStandInGeocoder } from '../scripts/stand-in-geocoder.ts';
import { program, timeFlow, withServer } from './support/programs.ts';

const SECONDS = 30;

/** Consumers get this long to grow, and the last second has only what is left of the backlog. */
const GROWING = 4;

export async function benchQuota(base: string): Promise<void> {
  const nginx = program('nginx');
  console.log(
    `\nflows/geocode.ts behind nginx limit_req, replies of up to 200 ms, from second ${GROWING} on, as nginx counts`,
  );
  for (const rate of [50, 1000]) {
    const folder = join(base, String(rate));
    mkdirSync(folder);
    const requests = await geocodeBehind(nginx, folder, rate);
    const arrivals = requests
      .filter(({ status }) => status === 200)
      .map(({ arrival }) => arrival)
      .toSorted((a, b) => a - b);
    const [from, to] = [arrivals[0]! + GROWING, arrivals.at(-1)! - 1];
    const used = arrivals.filter((arrival) => arrival >= from && arrival < to).length / ((to - from) * rate);
    console.log(
      `  ${`${rate}/s`.padEnd(8)}${(used * 100).toFixed(1)}% of the quota used, ${requests.length - arrivals.length} of ${requests.length} refused`,
    );
  }
}

async function geocodeBehind(
  nginx: string,
  folder: string,
  rate: number,
): Promise<{ arrival: number; status: number }[]> {
  const customers = (rate * SECONDS) / 2;
  seedCustomers(join(folder, 'shop.db'), customers);
  const upstream = await startStandInGeocoder({ perSecond: Number.MAX_SAFE_INTEGER, longestReply: 200 });
  const configure = (port: number): string[] => {
    writeFileSync(join(folder, 'nginx.conf'), configOf(port, new URL(upstream.url).host, rate));
    return ['-p', folder, '-c', 'nginx.conf', '-e', 'error.log'];
  };
  const { stdout } = await withServer(nginx, configure, (port) => {
    const env = {
      DATABASE_URL: `sqlite:${join(folder, 'shop.db')}`,
      GEOCODER_URL: `http://127.0.0.1:${port}`,
      GEOCODER_RATE: `${rate}/s`,
      GEOCODER_MAX_CONSUMERS: '512',
    };
    return timeFlow('flows/geocode.ts', folder, env, '--drain');
  }).finally(() => upstream.close());
  strictEqual((JSON.parse(stdout) as Summary).written, customers);

  const lines = readFileSync(join(folder, 'access.log'), 'utf8').trimEnd().split('\n');
  return lines
    .map((line) => line.split(' ').map(Number))
    .map(([end, took, status]) => ({ arrival: end! - took!, status: status! }));
}

/** The burst is a tenth of a second's worth, and what exceeds it is refused at once. */
function configOf(port: number, upstream: string, rate: number): string {
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path ${name};`);
  return `
    daemon off; master_process off; pid nginx.pid;
    events { worker_connections 4096; }
    http {
      ${temporary.join(' ')}
      log_format times '$msec $request_time $status';
      access_log access.log times;
      limit_req_zone $server_port zone=quota:1m rate=${rate}r/s;
      limit_req_status 429;
      upstream geocoder { server ${upstream}; keepalive 512; keepalive_timeout 2s; }
      server {
        listen 127.0.0.1:${port};
        location / {
          limit_req zone=quota burst=${rate / 10} nodelay;
          proxy_pass http://geocoder; proxy_http_version 1.1; proxy_set_header Connection '';
        }
      }
    }`;
}
