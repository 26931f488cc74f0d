import { hash } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { FatalError, OutageError, RefusedError } from 'millrace';
import { abortable, loadDriver, messageOf } from 'millrace/kit';
import type { Client, ConnectConfig, SFTPWrapper } from 'ssh2';

/** The protocol's status codes. */
export const STATUS = { noSuchFile: 2, noConnection: 6, connectionLost: 7, unsupported: 8 };

export interface Login {
  name: string;
  config: Pick<ConnectConfig, 'host' | 'port' | 'username' | 'password' | 'privateKey' | 'passphrase'>;
  hostKeys: HostKey[];
}

export interface HostKey {
  fingerprint: string;
  /** Unknown if only the fingerprint was given. */
  type?: string;
}

export function fingerprintOf(key: Buffer): string {
  return `SHA256:${hash('sha256', key, 'base64').replace(/=+$/, '')}`;
}

export class StatusError extends FatalError {
  readonly status: number;

  constructor(message: string, status: number) {
    super(message);
    this.status = status;
  }
}

/** Sends one request about a path. */
export type Ask = <T = void>(
  path: string,
  send: (sftp: SFTPWrapper, done: (error?: Error | null, result?: T) => void) => void,
) => Promise<T>;

/** A connection to one server, which is made again once it has been lost. */
export class SftpSession {
  readonly #login: Login;
  #client: Client | undefined;
  #connection: Promise<Ask> | undefined;

  constructor(login: Login) {
    this.#login = login;
  }

  /** What it returns keeps to one connection, as a file's handle means nothing on another. */
  open(signal: AbortSignal): Promise<Ask> {
    return abortable((this.#connection ??= this.#connect()), signal);
  }

  close(): void {
    this.#client?.destroy();
  }

  async #connect(): Promise<Ask> {
    const { name, config, hostKeys } = this.#login;
    const { default: ssh2 } = await loadDriver('sftp()', 'ssh2', () => import('ssh2'));
    const client = (this.#client = new ssh2.Client());
    const lost = new AbortController();
    let stranger: string | undefined;
    const lose = (error: unknown): void => {
      if (lost.signal.aborted) return;
      this.#connection = undefined;
      lost.abort(this.#explain(error, stranger));
      client.destroy();
    };
    const opened = new Promise<SFTPWrapper>((resolve) => {
      client.on('ready', () => client.setNoDelay(true).sftp((error, sftp) => (error ? lose(error) : resolve(sftp))));
    });
    const closed = (): void => lose(new Error('the connection was closed'));
    client.on('error', lose).on('close', closed);
    // Many servers take a password only as the answer to a prompt.
    client.on('keyboard-interactive', (_name, _instructions, _language, prompts, answer) =>
      answer(prompts.map(({ echo }) => (echo ? '' : config.password!))),
    );
    try {
      client.connect({
        ...config,
        tryKeyboard: config.password !== undefined,
        keepaliveInterval: 15_000,
        ...algorithmsFor(hostKeys),
        hostVerifier(key: Buffer) {
          const shown = fingerprintOf(key);
          if (!hostKeys.some(({ fingerprint }) => fingerprint === shown)) stranger = shown;
          return stranger === undefined;
        },
      });
    } catch (error) {
      throw new RefusedError(`sftp() can't log in to ${name}: ${messageOf(error)}`);
    }
    const sftp = await abortable(opened, lost.signal);
    sftp.on('error', lose).on('close', closed);
    // Each request in flight listens.
    setMaxListeners(Infinity, lost.signal);
    return <T>(path: string, send: Parameters<Ask>[1]) => {
      const answer = new Promise<T>((resolve, reject) => {
        lost.signal.throwIfAborted();
        send(sftp, (error, result) => (error ? reject(errorAbout(name + path, error)) : resolve(result as T)));
      });
      return abortable(answer, lost.signal);
    };
  }

  #explain(error: unknown, stranger: string | undefined): Error {
    const { name, hostKeys } = this.#login;
    if (stranger !== undefined)
      return new RefusedError(
        `${name} showed the host key ${stranger}, but hostKey is ${hostKeys.map(({ fingerprint }) => fingerprint).join(' or ')}. Change it only if the server's owner confirms the new one`,
      );
    if ((error as { level?: string }).level === 'client-authentication')
      return new RefusedError(`${name} did not accept the password or the private key`);
    // Trying again won't help where the two sides have no algorithm in common, or the server has no SFTP.
    const isLasting = /no matching|unable to start subsystem/i.test(messageOf(error));
    return new (isLasting ? RefusedError : OutageError)(`${name} can't be reached: ${messageOf(error)}`);
  }
}

/** A server has keys of several types, and must be asked for one that is known. */
function algorithmsFor(hostKeys: HostKey[]): Pick<ConnectConfig, 'algorithms'> {
  if (hostKeys.some(({ type }) => type === undefined)) return {};
  const names = hostKeys.flatMap(({ type }) => (type === 'ssh-rsa' ? ['rsa-sha2-512', 'rsa-sha2-256', type] : type));
  return { algorithms: { serverHostKey: [...new Set(names)] as never } };
}

function errorAbout(file: string, error: Error & { code?: unknown }): Error {
  const { code } = error;
  const message = `${file}: ${messageOf(error)}`;
  if (typeof code === 'number' && code !== STATUS.noConnection && code !== STATUS.connectionLost)
    return new StatusError(message, code);
  return new OutageError(message);
}
