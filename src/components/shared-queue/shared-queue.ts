import type { Source } from '../../core/channel.ts';
import { RefusedError } from '../../core/errors.ts';
import { keys } from '../../core/keyspace.ts';
import { option } from '../../core/options.ts';
import type { SharedQueueSettings } from '../../core/queue-inlet.ts';
import { capacityOption } from '../queue/queue.ts';
import type { StoreSink } from '../results.ts';
import { QueueReader } from './queue-reader.ts';
import { queueWriter } from './queue-writer.ts';

export interface SharedQueueOptions {
  /** At this many messages, jobs that write to it wait, and a sender is told that it is full. Default 10,000. */
  capacity?: number;
}

export interface SharedQueue<T> extends Source<T, number>, StoreSink<T>, SharedQueueSettings {}

const sharedQueueOptions = option.object({ capacity: capacityOption });

/** A queue in the store, outside any job. Any number of jobs and senders write to it, and one job at a time reads it. */
export function sharedQueue<T = unknown>(name: string, options?: SharedQueueOptions): SharedQueue<T> {
  option.name(name, 'the first argument of sharedQueue()');
  const settings = { name, ...sharedQueueOptions(options, `sharedQueue('${name}')`) };
  const identity = `the shared queue '${name}'`;
  return {
    ...settings,
    identity,
    keyPrefix: keys.queue(name),
    sharedQueue: settings,
    component: { ...queueWriter(settings), sharedQueue: settings },
    place: (key) => `${identity} message ${key}`,
    async openReader({ shared, hasKeyPrefix, wake }, position = 0) {
      if (!hasKeyPrefix) throw new RefusedError(`${identity} can be read only by read() or poll()`);
      return new QueueReader<T>(name, shared.state, position, wake);
    },
  };
}
