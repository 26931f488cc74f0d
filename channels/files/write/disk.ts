import { open, stat } from 'node:fs/promises';
import { FatalError, RefusedError, type Writer } from 'millrace';
import { codeOf, messageOf } from 'millrace/kit';

/** What a full or failing disk answers on an open file, with no word of which file that is. */
const DISK_FAULTS = /^E(?:NOSPC|DQUOT|FBIG|IO)$/;

/** Opens a writer whose errors of the disk name its output. */
export async function namingDiskFaults<T>(name: string, opening: Promise<Writer<T>>): Promise<Writer<T>> {
  function explain(cause: unknown): never {
    if (!DISK_FAULTS.test(codeOf(cause) ?? '')) throw cause;
    throw new FatalError(`${name} can't be written: ${messageOf(cause)}. Run again once the disk has room`, { cause });
  }
  const writer = await opening.catch(explain);
  return {
    commit: (rows, sequence) => writer.commit(rows, sequence).catch(explain),
    expect: (rows) => writer.expect?.(rows),
    ...(writer.committed && { committed: (receipt) => Promise.resolve(writer.committed!(receipt)).catch(explain) }),
    close: (complete) => Promise.resolve(writer.close(complete)).catch(explain),
  };
}

/** Undefined if there is no such file. */
export async function sizeOf(path: string): Promise<number | undefined> {
  try {
    return (await stat(path)).size;
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

/** A new name survives a power cut only once its folder has been synced. Windows has no way to do so. */
export async function syncFolder(path: string): Promise<void> {
  if (process.platform === 'win32') return;
  const folder = await open(path);
  await folder.sync().finally(() => folder.close());
}

export function foreignFile(path: string, isSupplement: boolean = false): RefusedError {
  if (isSupplement)
    return new RefusedError(
      `${path} is from a replay that the store doesn't know of, as when the store has been restored since. ` +
        "Discard the letters whose rows are in this job's replay files, move those files away, and then replay the others",
    );
  return new RefusedError(
    `${path} exists, and this instance of the job didn't write it. Move it away, or let the sink replace it with overwrite: true`,
  );
}

export function lostOutput(path: string): RefusedError {
  return new RefusedError(
    `the output that the job has committed to ${path} is gone or has changed. Put it back to resume, or pass --new-instance to start over`,
  );
}
