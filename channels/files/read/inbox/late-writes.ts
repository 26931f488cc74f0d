import { statSync } from 'node:fs';

const WATCHED = { files: 1000, for: 3_600_000 };

export interface Moved {
  /** In the watched folder. */
  name: string;
  id: string;
  /** Where it lies now, on this machine. */
  path: string;
  size: number;
}

/** A sender that had only paused still has its file open, and writes the rest to wherever that has been moved. */
export class LateWrites {
  /** The earliest comes first. */
  #watched: (Moved & { until: number })[] = [];

  watch(moved: Moved): void {
    // Someone may have cleared away an earlier file with this path.
    this.#watched = this.#watched.filter(({ path }) => path !== moved.path);
    if (this.#watched.push({ ...moved, until: performance.now() + WATCHED.for }) > WATCHED.files) this.#watched.shift();
  }

  /** A file that has grown since it was moved. Each is given once. */
  take(): Moved | undefined {
    const now = performance.now();
    const grown = this.#watched.find(({ path, size }) => sizeAt(path) > size);
    this.#watched = this.#watched.filter((moved) => moved !== grown && moved.until > now);
    return grown;
  }
}

function sizeAt(path: string): number {
  try {
    return statSync(path).size;
  } catch {
    return 0;
  }
}
