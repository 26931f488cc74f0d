import { expect, test } from 'vitest';
import { holdsSecret } from '../../src/core/holds-secret.ts';
import { maskError, packError, unpackError } from '../../src/core/packed-error.ts';
import { keepSecret } from '../../src/core/secrets.ts';
import { show } from '../../src/core/show.ts';

keepSecret('sword"fish');
keepSecret('90210555');

test.each([
  ['token', 1234],
  ['password', ''],
  ['login', { user: 'a', nested: [{ 'the password': null }] }],
  ['login', new Map([['apiKey', 'x']])],
  ['login', new Set([{ secret: Buffer.from('x') }])],
  ['pin', 90210555],
  ['words', ['a sword"fish']],
  ['words', { 'sword"fish': 1 }],
  ['urls', ['postgres://shop:pa"ss@db/shop?token=1']],
])('%s, as %o, holds a secret', (name, value) => expect(holdsSecret(name, value)).toBe(true));

test('plain values hold no secret', () => {
  const plain = { day: new Date(0), tokens: 5, bytes: Buffer.from('x'), ids: new Set([1n]), url: 'https://a/b?q=1' };
  expect(holdsSecret('options', plain)).toBe(false);
});

test('a packed error is masked in its texts and causes, also where a secret is escaped twice', () => {
  const cause = Object.assign(new Error(JSON.stringify({ word: 'sword"fish' })), { count: 90210555 });
  expect(unpackError(maskError(packError(new RangeError('pin 90210555', { cause }))), [])).toMatchObject({
    message: 'pin ***',
    cause: { message: '{"word":"***"}', count: 90210555 },
  });
});

test('masking leaves an error whole where a secret is also the name of a field or a type, or part of a number', () => {
  for (const word of ['stack', 'bytes']) keepSecret(word);
  const fields = { body: new Uint8Array([1]), id: 190210555n };
  const error = Object.assign(new Error('no bytes'), fields, { stack: 'here', seen: new Map([['stack', ['bytes']]]) });
  expect(unpackError(maskError(packError(error)), [])).toMatchObject({
    ...fields,
    message: 'no ***',
    stack: 'here',
    seen: new Map([['***', ['***']]]),
  });
  expect(unpackError(maskError(packError({ bytes: new Set(['stack']) })), [])).toEqual({ '***': new Set(['***']) });
});

test.each(['{\n  "private_key": "abc"\n}', 'a"b\\c', 'a\'b"c`d', 'a\x1bcd'])('a quoted value masks %j', (secret) => {
  keepSecret(secret);
  expect(show({ given: secret })).toMatch(/^\{ given: .\*\*\*. \}$/);
});
