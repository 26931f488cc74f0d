import { createHmac } from 'node:crypto';
import fc from 'fast-check';
import { job, openSender, openStore, OutageError, poll, results, runJob } from 'millrace';
import { webhook } from 'millrace/channels';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { pageResults } from '../../src/jobs/read-results.ts';

const JSON_TYPE = { 'content-type': 'application/json' };

const receive = async (options, body, headers = {}, query = '') =>
  webhook('orders', options).inbound.receive({ body: Buffer.from(body), headers, query });

const refusal = (status, reason) => ({ status, reason: expect.stringContaining(reason) });

function atTime(seconds) {
  vi.useFakeTimers({ toFake: ['Date'], now: seconds * 1000 });
  onTestFinished(() => void vi.useRealTimers());
}

describe('signatures', () => {
  test("GitHub's published example passes, and gives its id and event", async () => {
    const verify = { scheme: 'github', secret: "It's a Secret to Everybody" };
    const headers = {
      'content-type': 'text/plain',
      'x-hub-signature-256': 'sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17',
      'x-github-delivery': 'd-1',
      'x-github-event': 'ping',
    };
    expect(await receive({ verify }, 'Hello, World!', headers)).toEqual({
      message: {
        id: 'd-1',
        receivedAt: expect.any(Number),
        headers: { 'x-github-event': 'ping' },
        body: 'Hello, World!',
      },
    });
    expect(await receive({ verify }, 'Hello, world!', headers)).toEqual(refusal(401, "doesn't match"));
    expect(await receive({ verify }, 'Hello, World!')).toEqual(refusal(401, 'X-Hub-Signature-256 is missing'));
    for (const wrong of ['', 'sha256=', 'sha256=75', 'sha256=zz', headers['x-hub-signature-256'].slice(7)])
      expect(await receive({ verify }, 'Hello, World!', { 'x-hub-signature-256': wrong })).toMatchObject({
        status: 401,
      });
  });

  test.each(['webhook', 'svix'])(
    "Standard Webhooks' example passes with %s- headers, for five minutes",
    async (name) => {
      const verify = { scheme: 'standard', secret: 'whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw' };
      const headers = {
        ...JSON_TYPE,
        [`${name}-id`]: 'msg_p5jXN8AQM9LWM0D4loKWxJek',
        [`${name}-timestamp`]: '1614265330',
        [`${name}-signature`]: 'v1a,other v1,b2xk v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=',
      };
      const send = (changed = {}) => receive({ verify }, '{"test": 2432232314}', { ...headers, ...changed });
      atTime(1614265330 + 300);
      expect(await send()).toMatchObject({
        message: { id: 'msg_p5jXN8AQM9LWM0D4loKWxJek', body: { test: 2432232314 } },
      });
      expect(await send({ [`${name}-id`]: 'msg_other' })).toEqual(refusal(401, "doesn't match"));
      for (const skew of [301, -301]) {
        vi.setSystemTime((1614265330 + skew) * 1000);
        expect(await send()).toEqual(refusal(401, 'more than 5m'));
      }
    },
  );

  test("Stripe's may be any of several, by any of the secrets, but only v1 counts", async () => {
    atTime(1_700_000_000);
    const body = '{"id":"evt_1"}';
    const sign = (secret, time) => createHmac('sha256', secret).update(`${time}.${body}`).digest('hex');
    const send = (header) =>
      receive({ verify: { scheme: 'stripe', secret: ['whsec_new', 'whsec_old'] } }, body, {
        ...JSON_TYPE,
        'stripe-signature': header,
      });
    const [now, good] = [1_700_000_000, sign('whsec_old', 1_700_000_000)];
    expect(await send(`t=${now},v1=${sign('other', now)},v1=${good}`)).toMatchObject({ message: { id: 'evt_1' } });
    expect(await send(`t=${now},v0=${good}`)).toEqual(refusal(401, "doesn't match"));
    expect(await send(`t=${now + 1},v1=${good}`)).toEqual(refusal(401, "doesn't match"));
    expect(await send(`t=${now - 400},v1=${sign('whsec_new', now - 400)}`)).toEqual(refusal(401, 'more than 5m'));
    expect(await send(`v1=${sign('whsec_new', '')}`)).toMatchObject({ status: 401 });
  });

  test('an HMAC is over the bytes as they came, whatever they are', async () => {
    const verify = { scheme: 'hmac', secret: 'a secret', header: 'X-Digest', algorithm: 'sha512', encoding: 'base64' };
    await fc.assert(
      fc.asyncProperty(fc.uint8Array({ minLength: 1 }), fc.nat(), async (bytes, place) => {
        const headers = { 'x-digest': createHmac('sha512', 'a secret').update(bytes).digest('base64') };
        expect(await receive({ verify }, bytes, headers)).toMatchObject({ message: { body: Buffer.from(bytes) } });
        bytes[place % bytes.length] ^= 1;
        expect(await receive({ verify }, bytes, headers)).toMatchObject({ status: 401 });
      }),
      { seed: 8 },
    );
  });

  test("only `true` from the user's function lets a request in, and what it throws is not passed on", async () => {
    const fails = (error) => () => Promise.reject(error);
    expect(await receive({ verify: async ({ body }) => String(body) === 'x' }, 'x')).toHaveProperty('message');
    expect(await receive({ verify: () => 'no' }, 'x')).toEqual(refusal(401, 'neither true nor false'));
    expect(await receive({ verify: fails(new Error('expected abc')) }, 'x')).toEqual({
      status: 401,
      reason: 'verify() threw Error',
    });
    await expect(receive({ verify: fails(new OutageError('no keys')) }, 'x')).rejects.toThrow('no keys');
  });

  test.each([
    [{ scheme: 'gitlab', secret: 'x' }, 'verify.scheme must be one of'],
    [{ scheme: 'github' }, 'verify.secret must be a secret'],
    [{ scheme: 'github', secret: '' }, 'verify.secret must be text that is not blank'],
    [{ scheme: 'stripe', secret: ' \n' }, 'verify.secret must be text that is not blank'],
    [{ scheme: 'standard', secret: 'whsec_' }, 'verify.secret must be base64'],
    [{ scheme: 'hmac', secret: 'x' }, 'verify.header must be text'],
  ])('%j is refused', (verify: never, message) => {
    expect(() => webhook('orders', { verify })).toThrow(message);
  });
});

describe('bodies', () => {
  test.each([
    ['application/json', '\ufeff{"n":12345678901234567890}', { n: 12345678901234567890n }],
    ['application/cloudevents+json; charset=UTF-8', '{"é":1}', { é: 1 }],
    ['application/x-www-form-urlencoded', 'a=1&b=x+y&a=2', { a: ['1', '2'], b: 'x y' }],
    ['text/plain; charset=iso-8859-1', Buffer.from([0xe9]), 'é'],
    ['application/xml', '<a/>', '<a/>'],
    ['image/png', Buffer.from([0xff]), Buffer.from([0xff])],
    ['application/json', '', null],
  ])('one of %s is read as that', async (type, body, expected) => {
    expect(await receive({}, body, { 'content-type': type })).toMatchObject({ message: { body: expected } });
  });

  test('one that is not what it says is refused, with the cause', async () => {
    expect(await receive({}, '{"a":', JSON_TYPE)).toEqual(refusal(400, "can't be read as application/json"));
    expect(await receive({}, Buffer.from([0x22, 0xff, 0x22]), JSON_TYPE)).toEqual(refusal(400, 'utf-8'));
    expect(await receive({}, 'x', { 'content-encoding': 'gzip' })).toEqual(refusal(415, 'compressed'));
    expect(await receive({ id: ({ body }) => body.id }, '{"id":{}}', JSON_TYPE)).toEqual(refusal(400, 'id must be'));
  });

  test('only the headers that were asked for are kept, and no secret of the query', async () => {
    const headers = { authorization: 'Bearer abc', 'x-shop': 'one', 'idempotency-key': 'k' };
    expect(await receive({ headers: ['X-Shop'] }, '', headers, 'topic=paid&token=abc')).toEqual({
      message: {
        id: 'k',
        receivedAt: expect.any(Number),
        headers: { 'x-shop': 'one' },
        query: { topic: 'paid' },
        body: null,
      },
    });
  });
});

describe('redeliveries', () => {
  async function rig(pageSize) {
    const store = await openStore('memory:');
    onTestFinished(() => store.close());
    const orders = webhook('orders', { remember: '1d' });
    const flow = job({
      name: 'orders',
      build: () =>
        poll(orders, { pageSize })
          .transform(({ body }) => body)
          .write(results('out')),
    });
    let sent = 0;
    return {
      store,
      /** Sends deliveries whose bodies count up, drains them, and gives the bodies that have ever come through. */
      pass: async (ids) => {
        const sender = await openSender(orders.inbound.queue, { store });
        await sender.sendAll(ids.map((id) => ({ id, body: sent++ })));
        await sender.close();
        await runJob(flow, { store, drain: true });
        return (await pageResults(store, 'out', { after: 0, limit: 1000 })).items.map(({ value }) => value);
      },
    };
  }

  test('only the first with each id comes through, across pages and executions', async () => {
    const id = fc.constantFrom(undefined, 'a', 'b', 'c', 'd', 'é/\n', 'x'.repeat(5000), 'x'.repeat(5001));
    await fc.assert(
      fc.asyncProperty(fc.array(fc.array(id), { maxLength: 3 }), fc.integer({ min: 1, max: 5 }), async (runs, size) => {
        const { pass } = await rig(size);
        let through: unknown[] = [];
        for (const ids of runs) through = await pass(ids);
        const all = runs.flat();
        expect(through).toEqual(all.flatMap((each, at) => (each === undefined || all.indexOf(each) === at ? at : [])));
      }),
      { seed: 8, numRuns: 25 },
    );
  });

  test('ids are known on their way from memory to the store, and there, until their time is up', async () => {
    atTime(1_700_000_000);
    const { pass, store } = await rig(1000);
    const ids = Array.from({ length: 70_000 }, (_, index) => `id-${index}`);
    const written = async () => (await pageResults(store, 'out', { limit: 1 })).next;
    await pass(ids.flatMap((id, index) => (index % 10 === 0 ? [id, ids[index >> 1]] : [id])));
    expect(await written()).toBe(70_000);
    const [row] = await store.state.get(['queue/webhook.orders/seen/id-0']);
    expect(row).toBe('1');
    await pass([...ids.filter((_, index) => index % 7 === 0), 'new']);
    expect(await written()).toBe(70_001);
    vi.setSystemTime(Date.now() + 25 * 3_600_000);
    await pass([]);
    expect(await store.state.scan({ from: 'queue/', to: 'queue0' }, 100)).toHaveLength(1);
  });

  test('an id is forgotten after its time, and leaves nothing in the store', async () => {
    atTime(1_700_000_000);
    const { pass, store } = await rig(1);
    await pass('abcdefghij'.split(''));
    vi.setSystemTime(Date.now() + 23 * 3_600_000);
    expect(await pass(['a'])).toHaveLength(10);
    vi.setSystemTime(Date.now() + 2 * 3_600_000);
    await pass([]);
    expect(await store.state.scan({ from: 'queue/', to: 'queue0' }, 100)).toEqual([]);
    expect((await pass(['a'])).at(-1)).toBe(11);
  });
});
