import type { ErrorReply } from '../../http/api-types.ts';
import { noteAnswer, noteSilence } from './connection.ts';
import { Signal } from './signal.ts';
import { token } from './token.ts';

/** The reason with which to abort a request whose answer is overdue. */
export const TOO_SLOW = new Error('too slow');

/** The service's answer that it won't or can't do what was asked. */
export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Unset until a request is turned away, or the user signs in or out. */
export const needsSignIn = new Signal<boolean | undefined>(undefined);

export interface RequestOptions {
  method?: 'GET' | 'POST' | 'PUT';
  body?: unknown;
  signal?: AbortSignal;
  /** In place of the one signed in with. */
  bearer?: string | undefined;
}

/** The address is relative to the page's, so that both may be behind a path prefix. */
async function exchange<Body>(
  address: string,
  options: RequestOptions,
  read: (response: Response) => Promise<Body>,
): Promise<Body> {
  const { method = 'GET', body, signal, bearer = token.value } = options;
  const headers = new Headers();
  if (bearer !== undefined) headers.set('authorization', `Bearer ${bearer}`);
  if (body !== undefined) headers.set('content-type', 'application/json');
  const unanswered = (cause: unknown): never => {
    if (!signal?.aborted || signal.reason === TOO_SLOW) noteSilence();
    throw new Error('The service did not answer.', { cause });
  };
  const init = {
    method,
    headers,
    signal,
    cache: 'no-store' as const,
    ...(body !== undefined && { body: JSON.stringify(body) }),
  };
  const response = await fetch(`api/${address}`, init).catch(unanswered);
  // Any other reply is a proxy's: its error page, or its own sign-in.
  if (!/json|csv/.test(response.headers.get('content-type') ?? '')) {
    noteSilence();
    throw new Error(`Something other than the service answered, with status ${response.status}.`);
  }
  noteAnswer();
  if (response.ok) return read(response).catch(unanswered);
  if (response.status === 401) needsSignIn.value = true;
  const { error } = (await response.json().catch(unanswered)) as Partial<ErrorReply>;
  throw error?.message
    ? new Refusal(response.status, error.message)
    : new Error(`The reply has status ${response.status}.`);
}

export function getText(address: string, signal: AbortSignal): Promise<string> {
  return exchange(address, { signal }, (response) => response.text());
}

export function get<Reply>(address: string, options: RequestOptions = {}): Promise<Reply> {
  return exchange(address, options, (response) => response.json() as Promise<Reply>);
}

export function send<Reply>(address: string, body: object = {}, method: 'POST' | 'PUT' = 'POST'): Promise<Reply> {
  return get(address, { method, body });
}

/** Saves a reply as a file. A plain link could not carry the token. */
export async function download(address: string, name: string): Promise<void> {
  const href = URL.createObjectURL(await exchange(address, {}, (response) => response.blob()));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
