import { hash } from 'node:crypto';
import { resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { RefusedError } from 'millrace';
import { option, redact } from 'millrace/kit';
import { httpPlace } from './http.ts';
import { localPlace } from './local.ts';
import { standardStreams } from './pipe.ts';
import type { Place } from './place.ts';

/** A path or a glob, `-` for stdin or stdout, a URL, or what `sftp()` and `s3()` return. */
export type Location = string | URL | PlacedPath;

export interface PlacedPath {
  place: Place;
  path: string;
}

/** A location, cut before its first name that can vary. Files are known by their names from that folder on. */
export interface Site {
  readonly place: Place;
  /** Empty, or ends in `/`. */
  readonly folder: string;
  /** A file's name, a glob or a template. */
  readonly rest: string;
  readonly isGlob: boolean;
  readonly identity: string;
  /** For people: as the user wrote it, with no secret. */
  show(name: string): string;
  /** Says that a file is not there. */
  missing(name: string): string;
}

const GLOB = /[*?]/;
const SIGNING = /^x-(?:amz|goog)-/i;
const VARYING = /[*?]|\{(?:key|n|time|partition)\}/;

const placedPath = option.define('a path, a URL, or { place, path } as sftp() and s3() return', (value) => {
  const { place, path } = (value ?? {}) as Partial<PlacedPath>;
  const isPlace = typeof place?.read === 'function' && typeof place.identity === 'string';
  return isPlace && typeof path === 'string' ? { place, path } : undefined;
});

export function siteOf(given: unknown, label: string): Site {
  if (typeof given !== 'string' && !(given instanceof URL)) {
    const { place, path } = placedPath(given, label);
    return siteIn(place, cut(path));
  }
  const location = option.text(String(given), label);
  if (location === '-') return { ...siteIn(standardStreams, ['', '-']), show: () => 'stdin' };
  if (!/^[a-z][\w+.-]+:\/\//i.test(location)) return localSite(location);
  const url = URL.parse(location);
  if (url?.protocol === 'file:') return localSite(fileURLToPath(url));
  if (url?.protocol === 'http:' || url?.protocol === 'https:') {
    const at = url.pathname.lastIndexOf('/') + 1;
    const site = siteIn(httpPlace(url), [url.pathname.slice(0, at), url.pathname.slice(at)]);
    const missing = (name: string): string => `${site.show(name)} answered 404 Not Found`;
    return { ...site, missing, isGlob: false, identity: site.identity + markOfQuery(url) };
  }
  const scheme = url?.protocol.slice(0, -1);
  const advice = scheme === 'sftp' || scheme === 's3' ? `. Pass it through ${scheme}(url, options)` : '';
  throw new RefusedError(
    `${label} must be a path, or an http:// or https:// URL, but it is '${redact(location)}'${advice}`,
  );
}

/** A shared link may have its secret under any name. A signed one that has been renewed still names the same file. */
function markOfQuery({ searchParams }: URL): string {
  const lasting = new URLSearchParams([...searchParams].filter(([name]) => !SIGNING.test(name)));
  return lasting.size === 0 ? '' : `?${hash('sha256', redact(`?${lasting.toString()}`)).slice(0, 8)}`;
}

/** A folder stands for all its files. */
function cut(path: string): [folder: string, rest: string] {
  const varying = path.search(VARYING);
  const at = path.lastIndexOf('/', varying < 0 ? path.length : varying) + 1;
  return [path.slice(0, at), path.slice(at) || '*'];
}

function siteIn(place: Place, [folder, rest]: [string, string]): Site {
  const show = (name: string): string => place.identity + folder + name;
  const missing = (name: string): string => `there is no file ${show(name)}`;
  return { place, folder, rest, isGlob: GLOB.test(rest), identity: show(rest), show, missing };
}

function localSite(path: string): Site {
  const [written, rest] = cut(path.replaceAll(sep, '/'));
  const folder = resolve(written).replaceAll(sep, '/').replace(/\/?$/, '/');
  const site = siteIn(localPlace, [folder, rest]);
  const missing = (name: string): string =>
    name.includes('\uFFFD') ? `the name of ${written}${name} is not valid UTF-8. Rename it` : site.missing(name);
  return { ...site, missing, show: (name) => written + name };
}
