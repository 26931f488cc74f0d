import { type Duration, sharedQueue } from 'millrace';
import {
  type InboundRequest,
  type InboundSource,
  isSecretName,
  kindOf,
  messageOf,
  option,
  type Received,
  show,
} from 'millrace/kit';
import { parseBody, parseFields } from './body.ts';
import type { Delivery, StoredDelivery } from './delivery.ts';
import { firstDeliveries } from './first-deliveries.ts';
import { SeenIds } from './seen-ids.ts';
import { type Scheme, schemeOption, type Signature } from './signatures.ts';

type Verify = (request: InboundRequest) => boolean | Promise<boolean>;
type IdOf<Body> = (delivery: { body: Body; headers: InboundRequest['headers'] }) => unknown;

export interface WebhookOptions<Body = unknown> {
  /** Checks who is calling. Without it, a caller needs what the service's API asks for. */
  verify?: Signature | Verify;
  /** Gives the id that a redelivery repeats. Default: the scheme's, or else the header `Idempotency-Key`. */
  id?: IdOf<Body>;
  /** How long an id is remembered. Default `7d`. */
  remember?: Duration;
  /** The headers to keep with each delivery. */
  headers?: string[];
  /** With this many deliveries waiting, a caller gets 429. Default 10,000. */
  capacity?: number;
  /** The largest body. Default 25 MiB. */
  maxBytes?: number;
}

const webhookOptions = option.object({
  verify: option.optional((value, label) =>
    typeof value === 'function' ? (value as Verify) : schemeOption(value, label),
  ),
  id: option.optional(option.function),
  remember: option.withDefault(option.positiveDuration, '7d'),
  headers: option.withDefault(option.listOf(option.text), []),
  capacity: option.optional(option.wholeNumber(1)),
  maxBytes: option.withDefault(option.wholeNumber(1), 25 * 1024 * 1024),
});

const idempotencyKey: IdOf<unknown> = ({ headers }) => headers['idempotency-key'];

/** What is posted to `/webhooks/NAME` of `millrace serve`. It waits in the store until a flow has read it. */
export function webhook<Body = unknown>(name: string, options?: WebhookOptions<Body>): InboundSource<Delivery<Body>> {
  option.name(name, 'the first argument of webhook()');
  const { verify, id, remember, headers, capacity, maxBytes } = webhookOptions(options, `webhook('${name}')`);
  const scheme: Scheme | undefined = typeof verify === 'function' ? undefined : verify;
  const idOf = (id ?? scheme?.id ?? idempotencyKey) as IdOf<unknown>;
  const kept = [...(scheme?.headers ?? []), ...headers.map((header) => header.toLowerCase())];
  const queue = sharedQueue<StoredDelivery<Body>>(`webhook.${name}`, capacity === undefined ? {} : { capacity });
  const prefix = queue.keyPrefix!;
  const identity = `the webhook '${name}'`;

  const admit = (request: InboundRequest, objection: string | undefined): Received<StoredDelivery<Body>> =>
    objection === undefined ? deliveryOf(request, idOf, kept) : { status: 401, reason: objection };

  return {
    identity,
    keyPrefix: prefix,
    place: (key) => `${identity} delivery ${key}`,
    async openReader(context, position = 0) {
      context.log.info(`reading what is posted to /webhooks/${name}, which only millrace serve listens for`);
      const seen = new SeenIds(context.shared, prefix, remember);
      await seen.load();
      return firstDeliveries(await queue.openReader(context, position), seen, { position, log: context.log });
    },
    inbound: {
      name,
      queue,
      maxBytes,
      checksCaller: verify !== undefined,
      receive: (request) =>
        typeof verify === 'function'
          ? objectionOf(verify, request).then((objection) => admit(request, objection))
          : admit(request, scheme?.objection(request)),
    },
  };
}

/** Senders' own libraries throw when a signature is wrong. What they say is not for the caller, who may be anyone. */
async function objectionOf(verify: Verify, request: InboundRequest): Promise<string | undefined> {
  try {
    const verdict: unknown = await verify(request);
    if (verdict === true) return undefined;
    return verdict === false ? 'verify() returned false' : 'verify() returned neither true nor false';
  } catch (error) {
    if (kindOf(error) === 'outage') throw error;
    return `verify() threw ${error instanceof Error ? error.name : 'an error'}`;
  }
}

function deliveryOf<Body>(
  request: InboundRequest,
  idOf: IdOf<unknown>,
  kept: string[],
): Received<StoredDelivery<Body>> {
  const parsed = parseBody(request);
  if (!('message' in parsed)) return parsed;
  const delivery: StoredDelivery<Body> = { receivedAt: Date.now(), headers: {}, body: parsed.message as Body };
  for (const name of kept) if (request.headers[name] !== undefined) delivery.headers[name] = request.headers[name];
  if (request.query)
    delivery.query = Object.fromEntries(
      Object.entries(parseFields(request.query)).filter(([name]) => !isSecretName(name)),
    );
  let id: unknown;
  try {
    id = idOf({ body: delivery.body, headers: request.headers }) ?? '';
  } catch (error) {
    return { status: 400, reason: `the delivery's id can't be found: ${messageOf(error)}` };
  }
  if (typeof id !== 'string' && typeof id !== 'bigint' && !Number.isFinite(id))
    return { status: 400, reason: `the delivery's id must be text or a number, but it is ${show(id)}` };
  if (id !== '') delivery.id = String(id);
  return { message: delivery };
}
