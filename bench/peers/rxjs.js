// The chain of bench/flows/totals.js, a message at a time and in memory. Lines come as events and are written in
// blocks, which is several times as fast as iterating and writing them one by one.
import { closeSync, createReadStream, openSync, writeSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { bufferCount, concatMap, filter, from, fromEvent, map, reduce, takeUntil } from 'rxjs';

const lines = createInterface({ input: createReadStream(process.env.INPUT) });
const output = openSync(process.env.OUTPUT, 'w');

fromEvent(lines, 'line')
  .pipe(
    takeUntil(fromEvent(lines, 'close')),
    map((line) => JSON.parse(line)),
    concatMap((order) =>
      from(order.lines).pipe(
        filter((line) => line.quantity > 0),
        map((line) => line.quantity * line.cents),
        reduce((sum, amount) => sum + amount, 0),
        map((cents) => ({ id: order.id, cents })),
      ),
    ),
    map((total) => `${JSON.stringify(total)}\n`),
    bufferCount(1000),
  )
  .subscribe({ next: (block) => writeSync(output, block.join('')), complete: () => closeSync(output) });
