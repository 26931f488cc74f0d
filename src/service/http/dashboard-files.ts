import { hash } from 'node:crypto';
import { readdir, readFile } from 'node:fs/promises';
import type { Handler } from 'hono';
import { getMimeType } from 'hono/utils/mime';

const FOLDER = new URL('./dashboard/', import.meta.url);
const PAGE = 'index.html';

interface BuiltFile {
  body: Uint8Array<ArrayBuffer>;
  type: string;
  version: string;
}

/** The files are read once, so no request names a path, and an upgrade under a running service can't mix two versions. */
export async function dashboardFiles(needsToken: boolean): Promise<Handler> {
  const files = new Map<string, BuiltFile>();
  const add = (path: string, name: string, body: Uint8Array<ArrayBuffer>): string => {
    const version = hash('sha256', body, 'base64url');
    files.set(path, { body, version, type: getMimeType(name) ?? 'text/plain' });
    return version;
  };
  // The page says whether to sign in, and names its files' versions, so that it has to ask for nothing before its content.
  let page = await readFile(new URL(PAGE, FOLDER), 'utf8');
  if (needsToken) page = page.replace('<html', '<html data-needs-token');
  for (const name of await readdir(FOLDER)) {
    if (name === PAGE) continue;
    const version = add(`/${name}`, name, await readFile(new URL(name, FOLDER)));
    page = page.replace(`"${name}"`, `"${name}?v=${version}"`);
  }
  add('/', PAGE, Buffer.from(page));
  return async (context, next) => {
    const file = files.get(context.req.path);
    if (!file) return next();
    const isNamed = context.req.query('v') === file.version;
    const headers = {
      ETag: `"${file.version}"`,
      'Cache-Control': isNamed ? 'max-age=31536000, immutable' : 'no-cache',
    };
    if (context.req.header('if-none-match')?.includes(headers.ETag)) return context.body(null, 304, headers);
    return context.body(file.body, 200, { ...headers, 'Content-Type': file.type });
  };
}
