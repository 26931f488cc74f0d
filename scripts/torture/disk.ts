import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, cpSync, rmSync, statfsSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { codeOf } from 'millrace/kit';

export interface SmallDisk {
  /** What a command must start with to see it. */
  enter: string[];
  /** Leaves only this many bytes free. */
  fill(spare: number): void;
  free(): void;
  /** Ends it, and leaves its files in the real folder. */
  unmount(): Promise<void>;
}

/**
 * Lays a small tmpfs over a folder, with a copy of its files. The mount is in a user namespace, so it takes no root, is
 * seen by nobody else, and ends with this process.
 */
export async function mountSmallDisk(folder: string): Promise<SmallDisk> {
  const script = 'mount -t tmpfs -o size=64m tmpfs "$0" && echo mounted && exec cat';
  const holder = spawn('unshare', ['--map-root-user', '--mount', 'sh', '-c', script, folder]);
  const [complaint, exited] = [text(holder.stderr), once(holder, 'exit')];
  if (await Promise.race([once(holder.stdout, 'data').then(() => false), exited]))
    throw new Error(`no small disk could be mounted, so leave full-disk out of --faults: ${await complaint}`);
  const inside = `/proc/${holder.pid}/root${folder}`;
  const filler = `${inside}/filler`;
  cpSync(folder, inside, { recursive: true });
  return {
    enter: ['nsenter', `--target=${holder.pid}`, '--user', '--mount', '--preserve-credentials'],
    fill(spare) {
      const { bavail, bsize } = statfsSync(inside);
      try {
        appendFileSync(filler, Buffer.alloc(Math.max(0, bavail * bsize - spare)));
      } catch (error) {
        // The job has written something meanwhile.
        if (codeOf(error) !== 'ENOSPC') throw error;
      }
    },
    free: () => rmSync(filler, { force: true }),
    async unmount() {
      cpSync(inside, folder, { recursive: true });
      holder.stdin.end();
      await exited;
    },
  };
}
