import { type Duration, OutageError, type Page, type Reader, type SourceContext } from 'millrace';
import { option } from 'millrace/kit';

type Status = string | number;

export interface ClaimOptions<Field extends string = string> {
  /** Where a row's status is. */
  by: Field;
  /** The status of a row that waits, that a poller has, and that has committed. Default `new`, `processing`, `done`. */
  ready?: Status;
  taken?: Status;
  done?: Status;
  /** How long after a poller's last sign of life others may take its rows. Default `5m`. */
  expiry?: Duration;
}

const status = option.define('text or a number', (value) =>
  typeof value === 'string' || typeof value === 'number' ? value : undefined,
);

const claimShape = option.object({
  by: option.text,
  ready: option.withDefault(status, 'new'),
  taken: option.withDefault(status, 'processing'),
  done: option.withDefault(status, 'done'),
  expiry: option.withDefault(option.positiveDuration, '5m'),
});

export type ClaimSettings = ReturnType<typeof claimShape>;

export function claimOptions(value: unknown, label: string): ClaimSettings {
  const settings = claimShape(value, label);
  const distinct = option.define('three different statuses', (all) => new Set(all as Status[]).size === 3 || undefined);
  distinct([settings.ready, settings.taken, settings.done], `${label}.ready, taken and done`);
  return settings;
}

/** Names the rows of one page: the token of the reader that took them, and the page's number among that reader's. */
export interface ClaimId {
  token: number;
  serial: number;
}

/** The claims of one job instance, which other pollers respect until they expire by the database's clock. */
export interface Claims<T> {
  /** Makes the rows of anyone's expired claims ready again. */
  expire(): Promise<void>;
  /** Makes the rows that were claimed under a lower token ready again. */
  releaseBefore(token: number): Promise<void>;
  /** Claims ready rows that nobody else is claiming: at most `max` and a few megabytes. No rows make no claim. */
  take(id: ClaimId, max: number): Promise<Required<Pick<Page<T>, 'values' | 'keys' | 'bytes'>>>;
  /** Starts the expiry of the token's claims anew. Returns the serials of those that it still has. */
  renew(token: number): Promise<number[]>;
  /** Marks the rows of the token's claims up to this one as done, and ends those claims. */
  finish(upTo: ClaimId): Promise<void>;
  close(): void | Promise<void>;
}

/** Reads by claiming rows, so that several pollers can share them. It closes `claims`, also if it can't open. */
export async function openClaimReader<T>(
  claims: Claims<T>,
  { expiry }: ClaimSettings,
  { token }: SourceContext,
  committed: ClaimId | undefined,
): Promise<Reader<T, ClaimId>> {
  try {
    if (committed) await claims.finish(committed);
    await claims.releaseBefore(token);
    return new ClaimReader(claims, token, expiry / 3);
  } catch (error) {
    await claims.close();
    throw error;
  }
}

class ClaimReader<T> implements Reader<T, ClaimId> {
  readonly #claims: Claims<T>;
  readonly #token: number;
  readonly #renewEvery: number;
  readonly #timer: NodeJS.Timeout;
  /** For each claim whose rows have not committed: when its expiry was last known to start. */
  readonly #open = new Map<number, number>();
  #serial = 0;

  constructor(claims: Claims<T>, token: number, renewEvery: number) {
    this.#claims = claims;
    this.#token = token;
    this.#renewEvery = renewEvery;
    // A renewal that fails is made again, and reported, by the next commit.
    this.#timer = setInterval(() => void this.#renew().catch(() => {}), Math.min(renewEvery, 60_000)).unref();
  }

  async read(max: number): Promise<Page<T, ClaimId> | 'end'> {
    await this.#claims.expire();
    const position = { token: this.#token, serial: ++this.#serial };
    const startedAt = Date.now();
    const page = await this.#claims.take(position, max);
    if (page.values.length === 0) return 'end';
    this.#open.set(position.serial, startedAt);
    return { ...page, position };
  }

  /** After a stall another poller may have the rows, and they must not commit here too. */
  async committing({ serial: last }: ClaimId): Promise<void> {
    const since = Date.now() - this.#renewEvery;
    const isStale = (): boolean => [...this.#open].some(([serial, at]) => serial <= last && at < since);
    if (isStale()) await this.#renew();
    if (isStale()) throw new OutageError('the claim on the rows in flight has expired, and another poller took them');
  }

  async committed(position: ClaimId): Promise<void> {
    await this.#claims.finish(position);
    for (const serial of this.#open.keys()) if (serial <= position.serial) this.#open.delete(serial);
  }

  close(): void | Promise<void> {
    clearInterval(this.#timer);
    return this.#claims.close();
  }

  async #renew(): Promise<void> {
    if (this.#open.size === 0) return;
    const startedAt = Date.now();
    for (const serial of await this.#claims.renew(this.#token))
      if (this.#open.has(serial)) this.#open.set(serial, startedAt);
  }
}
