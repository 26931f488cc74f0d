// The thread behind `CommitThread`.
import { parentPort, workerData } from 'node:worker_threads';
import type { ThreadReply, ThreadRequest } from './commit-thread.ts';
import { Connection } from './connection.ts';
import { unpackValues } from './packed-values.ts';

const port = parentPort!;
const connection = new Connection(workerData as string);
let lastSql = '';

function reply(work: () => number[] | void): void {
  try {
    port.postMessage({ counts: work() ?? [] } satisfies ThreadReply, []);
  } catch (error) {
    const { code, message } = error as { code?: string; message: string };
    port.postMessage({ failure: { code, message } } satisfies ThreadReply, []);
  }
}

port.on('message', (request: ThreadRequest) => {
  if (request === 'close') {
    connection.db.close();
    port.close();
  } else if (request === 'rollback') {
    reply(() => connection.rollback());
  } else if ('run' in request) {
    reply(() => {
      connection.check();
      return request.run.map(([sql, values]) => connection.count(sql, values));
    });
  } else if ('packed' in request) {
    connection.send((lastSql = request.sql ?? lastSql), unpackValues(request.packed));
  } else {
    connection.send(request.sql, [request.values]);
  }
});
reply(() => {});
