// The entry point of a `WriterThread`. Its first message says that it has started.
import { parentPort, workerData } from 'node:worker_threads';
import Database from 'better-sqlite3';
import { sqliteConnection, type Work } from './sqlite-connection.ts';

const port = parentPort!;
const db = new Database(workerData as string, { fileMustExist: true });
const connection = sqliteConnection(db, true);

function attempt(works: string): string | undefined {
  try {
    return JSON.stringify(connection.write(JSON.parse(works) as Work[]));
  } catch {
    return undefined;
  }
}

port.on('message', (works: string | undefined) => {
  if (works !== undefined) return port.postMessage(attempt(works));
  db.close();
  port.close();
});
port.postMessage(undefined);
