import { env } from 'millrace';
import { isSecretName, redact } from 'millrace/kit';
import { expect, test, vi } from 'vitest';
import { folder } from '../support/folder.ts';

test('env reads the variable, then its file, then the fallback, and otherwise fails by name', () => {
  vi.stubEnv('PLACE_FILE', folder().write('place', 'from the file\n'));
  expect(env('PLACE')).toBe('from the file');
  vi.stubEnv('PLACE', 'direct');
  expect(env('PLACE', 'fallback')).toBe('direct');
  expect(env('NOT_SET_ANYWHERE', 'fallback')).toBe('fallback');
  expect(() => env('NOT_SET_ANYWHERE')).toThrow('NOT_SET_ANYWHERE is not set. Set it, or set NOT_SET_ANYWHERE_FILE');
});

test('secrets are masked wherever they turn up, and plain settings are not', () => {
  vi.stubEnv('API_TOKEN', 'a"b c&d');
  vi.stubEnv('SHOP_URL', 'postgres://shop:p%40ss-word@localhost/shop');
  vi.stubEnv('SHOP_TABLE', 'customers');
  const [token, url, table] = ['API_TOKEN', 'SHOP_URL', 'SHOP_TABLE'].map((name) => env(name)) as [
    string,
    string,
    string,
  ];
  const text = `${token} ${JSON.stringify(token)} ${encodeURIComponent(token)} ${url} p@ss-word ${table} /x?api_key=k1&q=2`;
  expect(redact(text)).toBe('*** "***" *** postgres://shop:***@localhost/shop *** customers /x?api_key=***&q=2');
});

test("a secret is known by its name's words, and a URL's lone user is one", () => {
  expect(['accessKey', 'PRIVATE_KEY', 'x-api-key', 'max_tokens', 'monkey'].map(isSecretName)).toEqual([
    true,
    true,
    true,
    false,
    false,
  ]);
  expect(redact('https://abc123@localhost/a@b')).toBe('https://***@localhost/a@b');
});

test('a value from a file is a secret although it has a colon, but the place that a URL names is not', () => {
  const { write } = folder();
  const values = { LOGIN: 'alice:opensesame', LEDGER: 'sqlite:ledger.db', SHOP: 'https://shop.test/v1' };
  for (const [name, value] of Object.entries(values)) vi.stubEnv(`${name}_FILE`, write(name, value));
  expect(Object.keys(values).map((name) => redact(env(name)))).toEqual(['***', values.LEDGER, values.SHOP]);
});
