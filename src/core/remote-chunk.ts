import { hash } from 'node:crypto';
import { statSync } from 'node:fs';
import { changeRecord } from './change-record.ts';
import { FatalError } from './errors.ts';
import { textsOfModules } from './own-modules.ts';
import type { PackedError } from './packed-error.ts';
import type { Answers, FlowAddress, PackedCall, StageAddress } from './stage-work.ts';
import type { Records } from './store.ts';

/** Changes with the form of chunks and replies. */
const PROTOCOL = 1;

const STORE_ID = 'remote/store-id';

/** What a stage sends to a worker, as JSON. It names no file: a worker runs only the modules that it was started with. */
export interface RemoteChunk extends Omit<StageAddress, 'module' | 'modifiedAt'> {
  topic: string;
  /** Of the stage's function, which may come from another file than the module. */
  digest: string;
  /** Tells whether the worker has the reader's store, and so its quotas. */
  storeId: string;
  calls: PackedCall[];
}

export type RemoteReply = Answers | { refusal: PackedError };

/** The same on each machine, whichever line ends its checkout has. */
export function digestOfCode(code: string): string {
  return hash('sha256', `${PROTOCOL} ${code.replaceAll('\r\n', '\n')}`).slice(0, 16);
}

/** Names a job and the text of its module and of the files that it imports, so that each version has workers of its own. */
export function topicOf({ job, module, modifiedAt }: Pick<FlowAddress, 'job' | 'module' | 'modifiedAt'>): string {
  if (statSync(module, { throwIfNoEntry: false })?.mtimeMs !== modifiedAt)
    throw new FatalError(`${module} has changed since it was loaded. Start it again, and it resumes`);
  return `${job}.${digestOfCode(textsOfModules(module).join('\0'))}`;
}

export function storeIdOf(records: Records): Promise<string> {
  return changeRecord(records, STORE_ID, Infinity, (id) => id ?? crypto.randomUUID());
}
