import { MIMEType, TextDecoder } from 'node:util';
import { type InboundRequest, messageOf, parseJson, type Received } from 'millrace/kit';

const UTF_8 = new TextDecoder('utf-8', { fatal: true });

/** Reads a body as its Content-Type says: JSON, a form's fields, text, or else bytes. */
export function parseBody({ body, headers }: InboundRequest): Received<unknown> {
  const { 'content-type': type, 'content-encoding': encoding = 'identity' } = headers;
  if (encoding !== 'identity') return { status: 415, reason: 'the body must not be compressed' };
  if (body.length === 0) return { message: null };
  try {
    if (type === 'application/json') return { message: parseJson(UTF_8.decode(body)) };
    return { message: type ? parseAs(new MIMEType(type), body) : body };
  } catch (error) {
    return { status: 400, reason: `the body can't be read as ${type}: ${messageOf(error)}` };
  }
}

function parseAs({ type, subtype, essence, params }: MIMEType, body: Buffer): unknown {
  const text = (): string => new TextDecoder(params.get('charset') ?? 'utf-8', { fatal: true }).decode(body);
  if (/(?:^|\+)json$/.test(subtype)) return parseJson(text());
  if (essence === 'application/x-www-form-urlencoded') return parseFields(text());
  return type === 'text' || /(?:^|\+)xml$/.test(subtype) ? text() : body;
}

/** A name that is repeated has a list. */
export function parseFields(text: string): Record<string, string | string[]> {
  const lists = new Map<string, string[]>();
  for (const [name, value] of new URLSearchParams(text))
    (lists.get(name) ?? lists.set(name, []).get(name)!).push(value);
  return Object.fromEntries([...lists].map(([name, values]) => [name, values.length === 1 ? values[0]! : values]));
}
