import { isUtf8 } from 'node:buffer';
import { RecordError } from 'millrace';
import { messageOf, parseJson, show, toJson } from 'millrace/kit';
import { type BodyFormat, isShortText } from './options.ts';

export const CONTENT_TYPES: Record<BodyFormat, string> = {
  json: 'application/json',
  text: 'text/plain',
  bytes: 'application/octet-stream',
};

/** A body as a dead letter shows it: text, unless it is none. */
export function rawOf(content: Buffer, format: BodyFormat): string | Buffer {
  if (format !== 'bytes') {
    const text = content.toString();
    if (!text.includes('\uFFFD') || isUtf8(content)) return text;
  }
  // A copy, since amqplib gives a view of all that its socket had.
  return Buffer.from(content);
}

export function parseBody(raw: string | Uint8Array, format: BodyFormat): unknown {
  if (format === 'bytes') return typeof raw === 'string' ? Buffer.from(raw) : raw;
  if (typeof raw !== 'string') throw new RecordError("its body is not UTF-8. To take any body, set format: 'bytes'");
  if (format === 'text') return raw;
  try {
    return parseJson(raw.startsWith('\uFEFF') ? raw.slice(1) : raw);
  } catch (error) {
    throw new RecordError(`its body is not JSON: ${messageOf(error)}`);
  }
}

export function printBody(message: unknown, format: BodyFormat): string | Uint8Array {
  if (format === 'json') return toJson(message);
  if (format === 'text' ? typeof message === 'string' : message instanceof Uint8Array)
    return message as string | Uint8Array;
  throw new RecordError(`the format is '${format}', but the message is ${show(message)}`);
}

/** What the option `id` has returned, as text. */
export function idText(id: unknown): string | undefined {
  if (id === undefined || id === null || id === '') return undefined;
  if (isShortText(id) || typeof id === 'bigint' || (typeof id === 'number' && Number.isFinite(id))) return String(id);
  throw new RecordError(`its id must be a number, or text of at most 255 bytes, but it is ${show(id)}`);
}
