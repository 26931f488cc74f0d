// Cuts a source into parts, as a run does before it starts, and prints how many rows each has where that is known.
import { env } from 'millrace';
import { csv, sql } from 'millrace/channels';
import { columns } from './load.js';

const input = env('INPUT');
const source = input.endsWith('.csv') ? csv(input, { columns }) : sql(input).table('payments');
const context = { signal: new AbortController().signal, range: process.env.RANGE };
const parts = await source.partition(Number(env('PARTITIONS')), context);
console.log(JSON.stringify(parts.map(({ data }) => data.rows ?? data.length)));
