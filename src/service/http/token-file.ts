import { randomBytes, randomUUID } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { codeOf, messageOf, RefusedError } from '../../core/errors.ts';

/** The token in a file that only its owner can read. The first service that needs it makes it up. */
export function tokenIn(path: string): string {
  try {
    if (!existsSync(path)) create(path);
    return readFileSync(path, 'utf8').trimEnd();
  } catch (error) {
    throw new RefusedError(`the service can't keep its token in ${path}: ${messageOf(error)}. Set MILLRACE_TOKEN`);
  }
}

/** A link gives the file its name only if that is free, so replicas that start together agree on one whole token. */
function create(path: string): void {
  const draft = `${path}.${randomUUID()}`;
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeFileSync(draft, `${randomBytes(32).toString('hex')}\n`, { mode: 0o600, flush: true });
  try {
    linkSync(draft, path);
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error;
  } finally {
    rmSync(draft);
  }
}
