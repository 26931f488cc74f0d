// The chain of bench/flows/totals.js, a message at a time and in memory. Lines come as events and are written in
// blocks, so that there is no promise or system call for each.
import { closeSync, createReadStream, openSync, writeSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { bufferCount, concatMap, filter, from, fromEvent, map, range, reduce, takeUntil } from 'rxjs';
import { orderOf } from '../support/order-lines.js';

const { INPUT, OUTPUT, COUNT } = process.env;
const output = openSync(OUTPUT, 'w');

function readOrders() {
  const lines = createInterface({ input: createReadStream(INPUT) });
  return fromEvent(lines, 'line').pipe(
    takeUntil(fromEvent(lines, 'close')),
    map((line) => JSON.parse(line)),
  );
}

(INPUT ? readOrders() : range(0, Number(COUNT)).pipe(map(orderOf)))
  .pipe(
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
