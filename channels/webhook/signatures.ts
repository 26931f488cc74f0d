import { createHmac, createSecretKey, type KeyObject, timingSafeEqual } from 'node:crypto';
import { type Duration, keepSecret } from 'millrace';
import { formatDuration, type InboundRequest, option } from 'millrace/kit';

/** While a secret is being rotated, list both. */
type Secrets = string | readonly string[];

export type Signature =
  | { scheme: 'github'; secret: Secrets }
  | {
      scheme: 'stripe' | 'standard';
      secret: Secrets;
      /** How far the signed time may be from this machine's. Default `5m`. */
      tolerance?: Duration;
    }
  | {
      /** An HMAC of the body, in one header. */
      scheme: 'hmac';
      secret: Secrets;
      header: string;
      /** Default `sha256`. */
      algorithm?: 'sha1' | 'sha256' | 'sha512';
      /** Default `hex`. */
      encoding?: 'hex' | 'base64';
      /** What stands before the digest, such as `sha256=`. */
      prefix?: string;
    };

export interface Scheme {
  /** Why the request is not the sender's, if it isn't. */
  objection(request: InboundRequest): string | undefined;
  /** The id that a redelivery repeats. */
  id?: (delivery: { body: unknown; headers: InboundRequest['headers'] }) => unknown;
  /** The headers without which a body can't be understood. */
  headers?: string[];
}

const MISMATCH = "the signature doesn't match the body and the secret";

function secretsOption(keyOf: (secret: unknown, label: string) => Buffer) {
  const someOption = option.define('a secret, or a list of them', (value) => {
    const secrets: unknown[] = [value].flat();
    return value !== undefined && secrets.length > 0 ? secrets : undefined;
  });
  return (value: unknown, label: string): KeyObject[] =>
    someOption(value, label).map((secret) => {
      if (typeof secret === 'string') keepSecret(secret);
      return createSecretKey(keyOf(secret, label));
    });
}

const secret = secretsOption(
  option.define('text that is not blank', (value) =>
    typeof value === 'string' && value.trim() !== '' ? Buffer.from(value) : undefined,
  ),
);
const base64Secret = secretsOption(
  option.define("base64, with or without 'whsec_' before it", (value) => {
    const digits = /^(?:whsec_)?([A-Za-z\d+/]{2,}={0,2})$/.exec(String(value))?.[1];
    return digits === undefined ? undefined : Buffer.from(digits, 'base64');
  }),
);
const scheme = option.text;
const tolerance = option.withDefault(option.positiveDuration, '5m');

const githubOptions = option.object({ scheme, secret });
const stripeOptions = option.object({ scheme, secret, tolerance });
const standardOptions = option.object({ scheme, secret: base64Secret, tolerance });
const hmacOptions = option.object({
  scheme,
  secret,
  header: option.text,
  algorithm: option.withDefault(option.oneOf('sha1', 'sha256', 'sha512'), 'sha256'),
  encoding: option.withDefault(option.oneOf('hex', 'base64'), 'hex'),
  prefix: option.optional(option.text),
});

const SCHEMES = {
  hmac: (given, label) => ofBody(hmacOptions(given, label)),

  // https://docs.github.com/en/webhooks/using-webhooks/validating-webhook-deliveries
  github: (given, label) => ({
    ...ofBody({
      ...githubOptions(given, label),
      header: 'X-Hub-Signature-256',
      algorithm: 'sha256',
      encoding: 'hex',
      prefix: 'sha256=',
    }),
    id: ({ headers }) => headers['x-github-delivery'],
    headers: ['x-github-event'],
  }),

  // https://docs.stripe.com/webhooks#verify-manually
  stripe(given, label) {
    const options = stripeOptions(given, label);
    return {
      objection({ headers, body }) {
        const fields = headers['stripe-signature']?.split(',');
        if (!fields) return missing('Stripe-Signature');
        const [time = ''] = following('t=', fields);
        const signatures = following('v1=', fields).map((text) => Buffer.from(text, 'hex'));
        if (!isSigned(options.secret, 'sha256', [`${time}.`, body], signatures)) return MISMATCH;
        return staleness(time, options.tolerance);
      },
      id: ({ body }) => (body as { id?: unknown } | null)?.id,
    };
  },

  // https://www.standardwebhooks.com. Svix, where it comes from, has its own name in the headers.
  standard(given, label) {
    const options = standardOptions(given, label);
    const field = (headers: InboundRequest['headers'], name: string): string | undefined =>
      headers[`webhook-${name}`] ?? headers[`svix-${name}`];
    return {
      objection({ headers, body }) {
        const [id, time, list] = ['id', 'timestamp', 'signature'].map((name) => field(headers, name));
        if (!id || !time || !list) return missing(`webhook-${!id ? 'id' : !time ? 'timestamp' : 'signature'}`);
        const signatures = following('v1,', list.split(' ')).map((text) => Buffer.from(text, 'base64'));
        if (!isSigned(options.secret, 'sha256', [`${id}.${time}.`, body], signatures)) return MISMATCH;
        return staleness(time, options.tolerance);
      },
      id: ({ headers }) => field(headers, 'id'),
    };
  },
} satisfies Record<Signature['scheme'], (given: unknown, label: string) => Scheme>;

const schemeName = option.oneOf(...(Object.keys(SCHEMES) as Signature['scheme'][]));

export function schemeOption(given: unknown, label: string): Scheme {
  return SCHEMES[schemeName((given as Partial<Signature> | null)?.scheme, `${label}.scheme`)](given, label);
}

function ofBody({ secret: keys, header, algorithm, encoding, prefix = '' }: ReturnType<typeof hmacOptions>): Scheme {
  const name = header.toLowerCase();
  return {
    objection({ headers, body }) {
      const text = headers[name];
      if (text === undefined) return missing(header);
      const signatures = following(prefix, [text]).map((digest) => Buffer.from(digest, encoding));
      return isSigned(keys, algorithm, [body], signatures) ? undefined : MISMATCH;
    },
  };
}

function following(prefix: string, fields: string[]): string[] {
  return fields.filter((field) => field.startsWith(prefix)).map((field) => field.slice(prefix.length));
}

function isSigned(keys: KeyObject[], algorithm: string, parts: (string | Buffer)[], signatures: Buffer[]): boolean {
  return keys.some((key) => {
    const hmac = createHmac(algorithm, key);
    for (const part of parts) hmac.update(part);
    const digest = hmac.digest();
    return signatures.some((signature) => signature.length === digest.length && timingSafeEqual(signature, digest));
  });
}

function staleness(seconds: string, most: number): string | undefined {
  return Math.abs(Date.now() - Number(seconds) * 1000) <= most
    ? undefined
    : `the signed time is more than ${formatDuration(most)} from this server's clock`;
}

function missing(header: string): string {
  return `the header ${header} is missing`;
}
