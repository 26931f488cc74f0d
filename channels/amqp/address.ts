import { unescape } from 'node:querystring';
import { keepSecret, RefusedError } from 'millrace';

export interface BrokerAddress {
  /** With the password. */
  url: string;
  /** Its host and virtual host only. */
  name: string;
  /** For `tls.connect`. */
  tls: object | undefined;
}

export function brokerAddress(given: unknown, tls: object | undefined): BrokerAddress {
  const url = typeof given === 'string' || given instanceof URL ? URL.parse(String(given).trim()) : null;
  // A password with a bare / or # makes a URL that parses, with the rest of the password in its path. So it is never shown.
  if (!url?.hostname || !/^amqps?:$/.test(url.protocol) || (url.pathname + url.search + url.hash).includes('@'))
    throw new RefusedError(
      'the first argument of amqp() must be a URL like amqp://user:password@host:5672/vhost, with special characters percent-encoded',
    );
  if (tls && url.protocol !== 'amqps:')
    throw new RefusedError('amqp() has the option tls, so its URL must be amqps://');
  keepSecret(unescape(url.password));
  const vhost = unescape(url.pathname.slice(1)) || '/';
  const port = url.port || (url.protocol === 'amqp:' ? 5672 : 5671);
  return { url: url.href, name: `amqp://${url.hostname}:${port}${vhost === '/' ? '' : `/${vhost}`}`, tls };
}
