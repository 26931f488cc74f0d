import { randomUUID } from 'node:crypto';
import { RecordError, type RefusedRow, RowsRefusedError, type Sink } from 'millrace';
import { kindOf, show } from 'millrace/kit';
import { refuseHalfPairs } from '../half-pairs.ts';
import { idText, printBody } from './body.ts';
import type { Link } from './link.ts';
import { isShortText, type PublishSettings } from './options.ts';
import { Publisher } from './publisher.ts';
import type { Outbox } from './stored.ts';

interface Target {
  identity: string;
  exchange: string;
  open: <T>(setUp: (link: Link) => Promise<T>) => Promise<T>;
}

/** amqplib encodes a message's properties in a buffer of 64 kB. */
const MAX_HEADER_BYTES = 60_000;

/** Its receipt is an outbox: each message's id and body are in the store before it is first published. */
export function amqpSink<T>({ identity, exchange, open }: Target, settings: PublishSettings): Sink<T, Outbox> {
  const limits = { bytes: Infinity };
  return {
    identity,
    inParallel: true,
    openWriter: (context) =>
      open(async (link) => {
        const publisher = new Publisher(link, context, { identity, exchange, format: settings.format, limits });
        return {
          commit: async (rows) => pack(rows, settings),
          deliver: (outbox, from) => publisher.publish(outbox, from),
          close: () => link.close(),
        };
      }),
  };
}

function pack(rows: unknown[], { format, routingKey, id, headers }: PublishSettings): Outbox {
  const refused = new Map<number, RefusedRow>();
  const each = <Field>(name: string, fieldOf: (row: unknown) => Field): Field[] =>
    rows.map((row, index) => {
      try {
        const field = fieldOf(row);
        if (typeof field === 'string') refuseHalfPairs(field, name);
        return field;
      } catch (error) {
        if ((kindOf(error) ?? 'record') !== 'record') throw error;
        refused.set(index, { index, error });
        return undefined as Field;
      }
    });
  const outbox: Outbox = {
    id: randomUUID(),
    bodies: each('its body', (row) => printBody(row, format)),
    routingKeys:
      typeof routingKey === 'string' ? routingKey : each('its routing key', (row) => checkedKey(routingKey(row))),
    ...(id && { ids: each('its id', (row) => idText(id(row))) }),
    ...(headers && { headers: each('its headers', (row) => checkedHeaders(headers(row))) }),
  };
  if (refused.size > 0) throw new RowsRefusedError([...refused.values()].toSorted((a, b) => a.index - b.index));
  return outbox;
}

function checkedKey(key: unknown): string {
  if (isShortText(key)) return key;
  throw new RecordError(`its routing key must be text of at most 255 bytes, but it is ${show(key)}`);
}

function checkedHeaders(headers: unknown): object {
  if (typeof headers !== 'object' || headers === null || Array.isArray(headers))
    throw new RecordError(`its headers must be an object, but they are ${show(headers)}`);
  let bytes = 0;
  for (const [name, value] of Object.entries(headers)) {
    const isPlain = value === undefined || value === null || typeof value === 'boolean' || Number.isFinite(value);
    // The broker takes CC and BCC for lists of routing keys, and closes the channel over anything else.
    if (!isShortText(name) || /^B?CC$/.test(name) || !(isPlain || typeof value === 'string'))
      throw new RecordError(
        `its header ${show(name)} must be text, a number or a boolean, with a name that AMQP allows`,
      );
    const text = name + String(value);
    refuseHalfPairs(text, `its header '${name}'`);
    bytes += Buffer.byteLength(text) + 16;
  }
  if (bytes > MAX_HEADER_BYTES) throw new RecordError(`its headers have more than ${MAX_HEADER_BYTES} bytes`);
  return headers;
}
