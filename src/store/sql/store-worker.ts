// The entry point of a `WriterThread`. Its first message says that it has started.
import { parentPort, workerData } from 'node:worker_threads';
import Database from 'better-sqlite3';
import { sqliteConnection, type Work } from './sqlite-connection.ts';
import type { ThreadRequest } from './writer-thread.ts';

const port = parentPort!;
const db = new Database(workerData as string, { fileMustExist: true });
const connection = sqliteConnection(db, true);

/** What fails here is done again by the store's own connection, which then reports why. */
function attempt(request: ThreadRequest): string | undefined {
  try {
    if (request === 'checkpoint') return void db.pragma('wal_checkpoint(PASSIVE)');
    return JSON.stringify(connection.write(JSON.parse(request) as Work[]));
  } catch {
    return undefined;
  }
}

port.on('message', (request: ThreadRequest) => {
  if (request !== 'close') return port.postMessage(attempt(request));
  db.close();
  port.close();
});
port.postMessage(undefined);
