import type { S3, S3ClientConfig } from '@aws-sdk/client-s3';
import { type ChannelContext, FatalError, OutageError, RefusedError } from 'millrace';
import { abortable, loadDriver, messageOf, openDispatcher } from 'millrace/kit';
import { isTransient } from '../../http/status.ts';
import { isDown } from '../../http/transport.ts';
import { PerExecution } from './per-execution.ts';
import { S3Requests } from './s3-requests.ts';

/** Later releases need Node 22. */
const DRIVER = `@aws-sdk/client-s3${process.version.startsWith('v20.') ? '@3.1200' : ''}`;

/** What is wrong with the settings, whichever object is asked for. */
const REFUSALS =
  /^(?:CredentialsProviderError|InvalidAccessKeyId|SignatureDoesNotMatch|NoSuchBucket|AuthorizationHeaderMalformed|PermanentRedirect)$/;

/** Worth another try, although their status says otherwise. */
const PASSING = /^(?:TimeoutError|RequestTimeout|ConditionalRequestConflict|ExpiredToken)$/;

const clients = new PerExecution<{ client: Promise<S3>; close(): Promise<void> }>();

class S3Error extends FatalError {
  readonly status: number | undefined;

  constructor(message: string, status: number | undefined) {
    super(message);
    this.status = status;
  }
}

export type Send<T> = (
  client: S3,
  object: { Bucket: string; Key: string },
  options: { abortSignal: AbortSignal },
) => Promise<T>;

/** Sends requests about one bucket's objects, and classes their errors. */
export class Bucket {
  readonly name: string;
  readonly #config: Record<string, unknown>;

  constructor(name: string, config: Record<string, unknown>) {
    this.name = name;
    this.#config = config;
  }

  async send<T>(key: string, context: ChannelContext, send: Send<T>): Promise<T> {
    const client = await clients.get(context, JSON.stringify(this.#config), () => {
      const opening = connect(this.#config);
      return { client: opening, close: async () => (await opening.catch(() => undefined))?.destroy() };
    }).client;
    try {
      const { signal } = context;
      // undici heeds a signal only once it has a connection.
      return await abortable(send(client, { Bucket: this.name, Key: key }, { abortSignal: signal }), signal);
    } catch (error) {
      context.signal.throwIfAborted();
      throw this.explain(key, error);
    }
  }

  explain(key: string, error: unknown): Error {
    const { name, $metadata } = error as Error & { $metadata?: { httpStatusCode?: number } };
    const status = $metadata?.httpStatusCode;
    const message = `s3://${this.name}/${key}: ${name === 'Error' ? '' : `${name}: `}${messageOf(error)}`;
    if (REFUSALS.test(name)) return new RefusedError(message);
    if (isDown(error as Error) || PASSING.test(name) || (status !== undefined && isTransient(status)))
      return new OutageError(message);
    return new S3Error(message, status);
  }
}

/** Undefined if the server answers with one of these statuses. */
export function unless<T>(statuses: number[], reply: Promise<T>): Promise<T | undefined> {
  return reply.catch((error: unknown) =>
    error instanceof S3Error && statuses.includes(error.status ?? 0) ? undefined : Promise.reject(error),
  );
}

async function connect(config: S3ClientConfig): Promise<S3> {
  const sdk = await loadDriver('s3()', DRIVER, () => import('@aws-sdk/client-s3'));
  // Its warning on Node 20 would break the log's JSON lines, and DRIVER already names a release that runs there.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
  return new sdk.S3({
    ...config,
    region: config.region ?? (process.env.AWS_REGION || 'us-east-1'),
    followRegionRedirects: true,
    // Many compatible servers refuse the newer checksums. The signature covers each body anyway.
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
    requestHandler: new S3Requests(await openDispatcher(60_000)),
    // undici refuses that header.
    expectContinueHeader: false,
  });
}
