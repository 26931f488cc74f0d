import assert from 'node:assert/strict';
import { posix } from 'node:path';
import fc from 'fast-check';
import { keyInName } from '../../../channels/files/write/file-names.ts';
import { urlOf } from '../../../channels/http/url.ts';
import { redact } from '../../../src/core/secrets.ts';
import { sqlServerAt } from '../../../src/core/sql-server.ts';
import { mongoAddress } from '../../../src/mongo/address.ts';
import { between, type Target } from '../target.ts';

// These only read text: nothing here connects.

const pieces = ['/', '.', '..', '%2e', '%', '\\', '?', '#', '@', ':', '://', ' ', '&', '=', ',', 'a', '[', ']'];
const BASE = new URL('https://api.example.com/v1/');
const word = fc.string({ unit: 'grapheme', minLength: 1 }).filter((text) => !/^\.+$/.test(text));

export const apiPath: Target = {
  parse: (path) => urlOf(BASE, path).href,
  valid: word.map(encodeURIComponent).map((part) => [`/users/${part}`, `${BASE.href}users/${part}`]),
  pieces,
  check: (_path, href) => assert.ok(href.startsWith(BASE.href), href),
};

export const apiPathValue: Target = {
  parse: (id) =>
    urlOf(BASE, '/users/:id/orders', {}, { id }).href.slice(BASE.href.length).split('/').map(decodeURIComponent),
  valid: word.map((id) => [id, ['users', id, 'orders']]),
  pieces,
  check: (id, segments) => assert.deepEqual(segments, ['users', id.toWellFormed(), 'orders']),
};

export const keyInFileName: Target = {
  parse(key) {
    const name = keyInName(key);
    assert.ok(posix.dirname(posix.join('out', name)) === 'out' && !/^\.|[\\*?\0]/.test(name));
    return decodeURIComponent(name);
  },
  valid: fc.string({ unit: 'binary', minLength: 1 }).map((key) => [key, key]),
  pieces: [...pieces, 'con', '*'],
  check: (key, decoded) => assert.equal(decoded, key),
};

const server = (scheme: string) =>
  fc
    .tuple(word, fc.domain(), between(1, 65_535), fc.stringMatching(/^[a-z]{1,8}$/))
    .map(([password, host, port, name]) => {
      const place = `${host}:${port}/${name}`;
      return [`${scheme}://me:pw-${encodeURIComponent(password)}@${place}`, `${scheme}://${place}`] as const;
    });

const hasNoPassword = (_url: string, location: string) => assert.doesNotMatch(location, /\/\/me:pw-/);

export const sqlUrl: Target = {
  parse: (url) => sqlServerAt(url)?.location,
  valid: fc.oneof(server('postgres'), server('mysql')),
  pieces,
  check: hasNoPassword,
  longest: 10_000,
};

export const mongoUrl: Target = {
  ...sqlUrl,
  parse: (url) => mongoAddress(url).location,
  valid: server('mongodb'),
};

export const secretsInText: Target = {
  parse: redact,
  valid: server('amqp').map(([url, location]) => [
    `no answer from ${url}?api_key=k3y&page=2`,
    `no answer from ${location.replace('://', '://me:***@')}?api_key=***&page=2`,
  ]),
  pieces: [...pieces, '?token=', '?a'],
  check: (_text, masked) => assert.doesNotMatch(masked, /:\/\/me:pw-[\w%]*@|[?&]api_key=k3y/),
};
