import type { Readable } from 'node:stream';
import { type ChannelContext, RefusedError } from 'millrace';
import { PerExecution } from './per-execution.ts';
import type { Bytes, Place } from './place.ts';
import { Spool } from './spool.ts';

const pipes = new PerExecution<{ spool: Spool; close(): Promise<void> }>();

/** A pipe gives its bytes once, but a flow reads its input again after an outage of its sink. */
export function readPipe(name: string, open: () => Readable, context: ChannelContext): Bytes {
  if (context.partition) throw cannotBePartitioned(name);
  const { spool } = pipes.get(context, name, () => {
    const stream = open();
    const copy = new Spool(stream);
    return { spool: copy, close: () => copy.close().finally(() => stream.destroy()) };
  });
  return { blocks: spool.replay() };
}

export function cannotBePartitioned(name: string): RefusedError {
  return new RefusedError(`${name} is a pipe, which only one reader can read. Save it to a file to partition it`);
}

export const standardStreams: Place = {
  identity: '',
  read: async (_path, context) => readPipe('stdin', () => process.stdin, context),
};
