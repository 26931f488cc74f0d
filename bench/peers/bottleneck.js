// The work of bench/flows/pages.js and look-ups.js as a loop, with `minTime` as bottleneck's README advises for a rate.
// It keeps no checkpoint.
import { appendFileSync, readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import Bottleneck from 'bottleneck';

const { API_URL, RATE, WORK, INPUT, OUTPUT } = process.env;
const limitedFetch = RATE ? new Bottleneck({ minTime: 1000 / parseInt(RATE) }).wrap(fetch) : fetch;

async function get(path) {
  const reply = await limitedFetch(API_URL + path);
  if (reply.ok) return reply.json();
  if (reply.status !== 429) throw new Error(`${path} answered ${reply.status}`);
  await setTimeout(reply.headers.get('retry-after') * 1000);
  return get(path);
}

function save(items) {
  appendFileSync(OUTPUT, items.map((item) => `${JSON.stringify(item)}\n`).join(''));
}

async function page(query) {
  const body = await get(`/items?limit=100${query}`);
  save(body.data);
  return body;
}

if (WORK === 'cursor') {
  for (let { next } = await page(''); next;) ({ next } = await page(`&cursor=${next}`));
} else if (WORK === 'offset') {
  const { total } = await page('');
  await Promise.all(Array.from({ length: Math.ceil(total / 100) - 1 }, (_, at) => page(`&offset=${(at + 1) * 100}`)));
} else {
  const lines = readFileSync(INPUT, 'utf8').trimEnd().split('\n');
  save(await Promise.all(lines.map((line) => get(`/items/${JSON.parse(line).id}`))));
}
