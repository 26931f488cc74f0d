import { readdirSync, type Stats, statSync } from 'node:fs';
import { join } from 'node:path';

/** Of a folder with more files than this, only additions and removals are noticed. */
const MOST_FILES = 2000;

/**
 * Tells when files have changed, by looking at them. Unlike the system's notices, that holds for editors which save by
 * renaming, for files that don't exist yet, and for mounted folders.
 */
export class Changes {
  readonly #seen = new Map<string, string>();

  /** A file that has been written after `since`, when its reader began, counts as changed. */
  add(path: string, since: number): void {
    if (this.#seen.has(path)) return;
    const writtenAt = statOf(path)?.mtimeMs ?? 0;
    this.#seen.set(
      path,
      writtenAt > since && writtenAt <= Date.now() && statOf(path)?.size ? 'unknown' : signatureOf(path),
    );
  }

  /** A path that has changed since the last call, if any has. */
  take(): string | undefined {
    let changed: string | undefined;
    for (const [path, before] of this.#seen) {
      this.#seen.set(path, signatureOf(path));
      if (this.#seen.get(path) !== before) changed ??= path;
    }
    return changed;
  }
}

function signatureOf(path: string): string {
  if (!statOf(path)?.isDirectory()) return fileSignatureOf(path);
  const names = orNothing(() => readdirSync(path))?.filter((name) => !name.startsWith('.')) ?? [];
  return names.map((name) => (names.length > MOST_FILES ? name : name + fileSignatureOf(join(path, name)))).join('/');
}

/** An empty file is like none, because reading a SQLite database makes an empty log and removes it. */
function fileSignatureOf(path: string): string {
  const { size, mtimeMs, ino } = statOf(path) ?? {};
  return size ? ` ${size} ${mtimeMs} ${ino}` : '';
}

function statOf(path: string): Stats | undefined {
  return orNothing(() => statSync(path));
}

/** What can't be looked at is for the run to report. */
function orNothing<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}
