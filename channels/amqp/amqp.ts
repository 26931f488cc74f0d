import type { Sink, Source } from 'millrace';
import type { RemoteWorkers } from 'millrace/kit';
import { brokerAddress } from './address.ts';
import { openOnQueue } from './declare.ts';
import { Link } from './link.ts';
import {
  type AmqpOptions,
  amqpOptions,
  type AmqpQueueOptions,
  type Envelope,
  type ExchangeOptions,
  exchangeOptions,
  nameOption,
  queueOptions,
  type WorkersOptions,
  workersOptions,
} from './options.ts';
import { amqpSink } from './sink.ts';
import { queueSource } from './source.ts';
import { amqpWorkers } from './workers.ts';
import type { Outbox, QueuePosition } from './stored.ts';

export interface Broker {
  /** A source of its messages' bodies, and a sink. */
  queue<T = unknown>(name: string, options?: AmqpQueueOptions<T>): Source<T, QueuePosition> & Sink<T, Outbox>;
  /** A source of a queue's messages, each with its routing key and headers. */
  envelopes<Body = unknown>(
    queue: string,
    options?: Omit<AmqpQueueOptions<Envelope<Body>>, 'headers'>,
  ): Source<Envelope<Body>, QueuePosition>;
  /** A sink. A message that it routes to no queue is a bad record. */
  exchange<T = unknown>(name: string, options?: ExchangeOptions<T>): Sink<T, Outbox>;
  /** For a stage's option `remote`: the `millrace serve` processes that have the same module. */
  workers(options?: WorkersOptions): RemoteWorkers;
}

/** A RabbitMQ broker, such as `amqp://user:password@host:5672/vhost`. */
export function amqp(url: string | URL, options?: AmqpOptions): Broker {
  const address = brokerAddress(url, amqpOptions(options, 'amqp()').tls);
  return {
    queue<T>(name: string, given?: AmqpQueueOptions<T>) {
      const queue = nameOption(name, 'the first argument of queue()');
      const settings = queueOptions(given, `queue('${queue}')`);
      const source = queueSource<T>(address, { ...settings, queue, hasEnvelope: false });
      const open = <R>(setUp: (link: Link) => Promise<R>): Promise<R> =>
        openOnQueue(address, queue, settings.create, setUp);
      const target = { identity: source.identity, exchange: '', open };
      return { ...source, ...amqpSink<T>(target, { ...settings, routingKey: queue }) };
    },
    envelopes(name, given) {
      const queue = nameOption(name, 'the first argument of envelopes()');
      return queueSource(address, { ...queueOptions(given, `envelopes('${queue}')`), queue, hasEnvelope: true });
    },
    exchange(name, given) {
      const exchange = nameOption(name, 'the first argument of exchange()');
      const open = <R>(setUp: (link: Link) => Promise<R>): Promise<R> =>
        Link.open(address, async (link) => {
          await link.channel.checkExchange(exchange);
          return setUp(link);
        });
      const target = { identity: `${address.name} exchange ${exchange}`, exchange, open };
      return amqpSink(target, exchangeOptions(given, `exchange('${exchange}')`));
    },
    workers: (given) => amqpWorkers(address, workersOptions(given, 'workers()').resendAfter),
  };
}
