import { appendFile, readFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { RefusedError, type Sink } from 'millrace';
import { codeOf } from 'millrace/kit';
import { syncFolder } from './disk.ts';
import type { Output } from './output.ts';
import { keptBeside } from './staging.ts';

/**
 * Lists each replay that has rows for `output` in a hidden file, as a table's marker would. A restored store has forgotten
 * some, and their own files may have been taken away. An entry follows the store's first receipt, and comes before any file.
 */
export function listedAs<T>(label: string, output: Output<T>, open: Sink<T>['openWriter']): Sink<T>['openWriter'] {
  return async (context) => {
    const path = keptBeside(output, 'replays');
    const entry = `${label} ${context.lane}\n`;
    const list = await readFile(path, 'utf8').catch((error: unknown) =>
      codeOf(error) === 'ENOENT' ? '' : Promise.reject(error),
    );
    let isListed = list.includes(entry);
    if (isListed && context.receipt === undefined)
      throw new RefusedError(
        `${output.site.identity} has had the replay ${label}, which the store doesn't know of, as when the store has been restored since. ` +
          `Discard the letters whose rows are in this job's replay files, move those files away, delete ${path}, and then replay the others`,
      );
    async function enter(): Promise<void> {
      if (isListed) return;
      await appendFile(path, entry, { flush: true });
      await syncFolder(dirname(path));
      isListed = true;
    }
    // A writer that recovers may publish as it opens. Its folder is there, unless the output is lost, which it then says.
    if (context.receipt !== undefined)
      await enter().catch((error: unknown) => (codeOf(error) === 'ENOENT' ? undefined : Promise.reject(error)));
    const writer = await open(context);
    return {
      commit: writer.commit,
      committed: (receipt) => enter().then(() => writer.committed?.(receipt)),
      close: (complete) => writer.close(complete),
    };
  };
}
