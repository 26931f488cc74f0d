// The thread behind `CommitThread`.
import { parentPort, workerData } from 'node:worker_threads';
import Database from 'better-sqlite3';
import type { ThreadReply, ThreadRequest, ThreadSettings } from './commit-thread.ts';
import { unpackValues } from './packed-values.ts';
import { DURABLE, Transaction } from './transaction.ts';

const port = parentPort!;
const { path, timeout } = workerData as ThreadSettings;
const db = new Database(path, { timeout, fileMustExist: true });
db.pragma(DURABLE);
const transaction = new Transaction(db);

let sql = '';
/** Once a step has failed, the rest of its transaction is passed over. */
let failure: ThreadReply['failure'];

function attempt(work: () => void): void {
  try {
    if (!failure) work();
  } catch (error) {
    const { code, message } = error as { code?: string; message: string };
    failure = { code, message };
  }
}

function reply(): void {
  port.postMessage({ failure } satisfies ThreadReply, []);
  failure = undefined;
}

port.on('message', (request: ThreadRequest) => {
  if (typeof request === 'object') {
    const { runs, mustMatch = false } = request;
    sql = request.sql ?? sql;
    attempt(() => transaction.run({ sql, runs: unpackValues(runs), mustMatch }));
  } else if (request === 'close') {
    db.close();
    port.close();
  } else {
    if (request === 'commit') attempt(() => transaction.commit());
    transaction.rollback();
    reply();
  }
});
reply();
