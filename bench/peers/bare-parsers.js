// `node bare-parsers.js FORMAT FILE`: the rows of bench/flows/formats.js from a parser alone, with no checks or checkpoints.
import { createReadStream } from 'node:fs';
import { Sums } from '../formats/payments.js';

const [format, file] = process.argv.slice(2);
const sums = new Sums();

if (format === 'xml') {
  const { SaxesParser } = await import('saxes');
  const parser = new SaxesParser({ position: false });
  let cells = [];
  let text = '';
  parser.on('text', (found) => (text = found));
  parser.on('closetag', ({ name }) => {
    if (name !== 'payment') return void cells.push(text);
    const [id, day, account, amount, quantity, memo] = cells;
    sums.add({ id: Number(id), booked_on: day, account, amount, quantity: Number(quantity), memo });
    cells = [];
  });
  for await (const piece of createReadStream(file, 'utf8')) parser.write(piece);
  parser.close();
} else if (format === 'json') {
  const { JSONParser } = await import('@streamparser/json');
  const parser = new JSONParser({ paths: ['$.*'], keepStack: false });
  parser.onValue = ({ value }) => sums.add(value);
  for await (const bytes of createReadStream(file)) parser.write(bytes);
} else {
  let rest = '';
  for await (const piece of createReadStream(file, 'utf8')) {
    const lines = (rest + piece).split('\n');
    rest = lines.pop();
    for (const line of lines) sums.add(JSON.parse(line));
  }
}
console.log(sums.values.join());
