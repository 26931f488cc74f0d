import { read } from 'millrace';
import { expect, test } from 'vitest';
import { listSink, listSource, range, run, start, testStore } from '../support/flows.ts';

test('the parts of one large chunk leave one by one, in order', async () => {
  const sink = listSink();
  const began = performance.now();
  await run(() =>
    read(listSource([range(6)]))
      .split((parts) => parts)
      .throttle(['10/s', '1000/day'])
      .write(sink),
  );
  expect(sink.rows).toEqual(range(6));
  expect(sink.commits).toEqual([1, 1, 1, 1, 1, 1]);
  expect(performance.now() - began).toBeGreaterThan(450);
});

test('each key has its own quota, which costs use up and a restart does not renew', async () => {
  const store = await testStore();
  const sink = listSink();
  const input = ['a10', 'a1', 'b10', 'a2'];
  const build = () =>
    read(listSource(input))
      .throttle('10/day', { key: (text) => text[0]!, cost: (text) => Number(text.slice(1)) })
      .write(sink);
  const first = start(build, { store });
  await expect.poll(() => sink.rows).toEqual(['a10', 'b10']);
  first.stop();
  expect((await first.finished).stages['throttle-1']).toMatchObject({ in: 4, out: 2, held: 2 });
  input.push('a3', 'c1');
  start(build, { store });
  await expect.poll(() => sink.rows).toEqual(['a10', 'b10', 'c1']);
});

test.each([
  [[], {}, "throttle() needs a rate, such as '50/s'"],
  ['fast', {}, 'the first argument of throttle() must be a rate'],
  ['1/s', { cost: -1 }, 'throttle(): cost must be a whole number'],
  ['5/s', { cost: () => '2' }, "from 0 to what its rate allows (5), but it is '2'"],
  ['1/s', { key: () => undefined }, 'at throttle-1: throttle() was given the key undefined'],
])('a mistake is named: %j %j', async (rate, options, message) => {
  const { error } = await run(() =>
    read(listSource([1]))
      .throttle(rate, options as never)
      .write(listSink()),
  );
  expect(error?.message).toContain(message);
});
