import { createHash } from 'node:crypto';
import { readdir, readFile } from 'node:fs/promises';
import type { Handler } from 'hono';
import { getMimeType } from 'hono/utils/mime';

const FOLDER = new URL('./dashboard/', import.meta.url);

interface BuiltFile {
  body: Uint8Array<ArrayBuffer>;
  type: string;
  tag: string;
}

/** The files are read once, so no request names a path, and an upgrade under a running service can't mix two versions. */
export async function dashboardFiles(): Promise<Handler> {
  const files = new Map<string, BuiltFile>();
  for (const name of await readdir(FOLDER)) {
    const body = await readFile(new URL(name, FOLDER));
    const tag = `"${createHash('sha256').update(body).digest('base64url')}"`;
    files.set(name === 'index.html' ? '/' : `/${name}`, { body, tag, type: getMimeType(name) ?? 'text/plain' });
  }
  return async (context, next) => {
    const file = files.get(context.req.path);
    if (!file) return next();
    const headers = { ETag: file.tag, 'Cache-Control': 'no-cache' };
    if (context.req.header('if-none-match')?.includes(file.tag)) return context.body(null, 304, headers);
    return context.body(file.body, 200, { ...headers, 'Content-Type': file.type });
  };
}
