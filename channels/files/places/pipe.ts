import type { Readable } from 'node:stream';
import type { ChannelContext } from 'millrace';
import { PerExecution } from './per-execution.ts';
import type { Bytes, Place } from './place.ts';
import { Spool } from './spool.ts';

const pipes = new PerExecution<{ spool: Spool; close(): Promise<void> }>();

/** A pipe gives its bytes once, but a flow reads its input again after an outage of its sink. */
export function readPipe(name: string, open: () => Readable, context: ChannelContext): Bytes {
  const { spool } = pipes.get(context, name, () => {
    const stream = open();
    const copy = new Spool(stream);
    return { spool: copy, close: () => copy.close().finally(() => stream.destroy()) };
  });
  return { blocks: spool.replay() };
}

export const standardStreams: Place = {
  identity: '',
  read: async (_path, context) => readPipe('stdin', () => process.stdin, context),
};
