import PQueue from 'p-queue';
import { type Observable, of } from 'rxjs';
import { encode } from '../../core/codec.ts';
import type { StageContext } from '../../core/component.ts';
import { FatalError, InterruptedError, messageOf, RecordError } from '../../core/errors.ts';
import type { Finder, Lookup } from '../../core/lookup.ts';
import type { MessageContext } from '../../core/message-context.ts';
import type { Origin } from '../../core/origin.ts';
import { show } from '../../core/show.ts';
import type { Call } from '../call.ts';
import { Caller, type CallSettings } from '../caller.ts';
import { deepCopy } from '../copy-message.ts';
import type { Executor } from '../executor.ts';
import { isRecordError } from '../outcome.ts';

const DEFAULT_KEYS = 1000;

/** However few keys a call takes, this many messages may wait for them, since many may share a key. */
const LEAST_WIDTH = 2000;

export interface BatchSettings extends Pick<CallSettings, 'timeout' | 'retry'> {
  field: string;
  by: (message: unknown) => unknown;
  required: boolean;
  /** How many calls to the look-up run at once. */
  concurrency: number | undefined;
}

/** A key that messages wait for. */
interface Wanted {
  key: unknown;
  identity: string;
  /** Of the first message that asked. */
  origin: Origin;
  value: Promise<unknown>;
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

/** Answers many messages with one call for their distinct keys. A batch is retried, and waits out an outage, as one. */
export class Batches implements Executor<unknown, unknown> {
  readonly onlyReads = true;
  readonly width: Observable<number>;
  readonly #context: StageContext;
  readonly #lookup: Lookup<unknown, unknown>;
  readonly #settings: BatchSettings;
  readonly #maxKeys: number;
  readonly #caller: Caller<unknown[], readonly unknown[]>;
  readonly #calls: PQueue;
  /** Keys that have no answer yet, and those of them that are in no batch. */
  readonly #wanted = new Map<string, Wanted>();
  readonly #unsent: Wanted[] = [];
  #finder: Promise<Finder<unknown, unknown>> | undefined;
  #isPlanned = false;
  #isClosed = false;

  constructor(context: StageContext, lookup: Lookup<unknown, unknown>, settings: BatchSettings) {
    const { concurrency = 1, timeout, retry } = settings;
    this.#context = context;
    this.#lookup = lookup;
    this.#settings = settings;
    this.#maxKeys = lookup.maxKeys ?? DEFAULT_KEYS;
    this.#caller = new Caller(context, (keys) => this.#find(keys), { timeout, retry });
    this.#calls = new PQueue({ concurrency });
    this.width = of(Math.max(LEAST_WIDTH, (concurrency + 1) * this.#maxKeys));
  }

  readonly fn = (message: unknown, call: MessageContext): unknown => {
    const key = this.#settings.by(message);
    if (key === null || key === undefined) return this.#miss(key);
    if (key instanceof Promise) throw new RecordError('its key is a promise. The function in `by` must not be async');
    const identity = identityOf(key);
    const { value } = this.#wanted.get(identity) ?? this.#want(key, identity, (call as Call).origin);
    // Messages that share a key must not share what a later function may change.
    return value.then((found) => (found === undefined ? this.#miss(key) : deepCopy(found)));
  };

  close(): void {
    this.#isClosed = true;
    const closed = this.#finder
      ?.then(
        (finder) => finder.close(),
        () => {},
      )
      .catch((error: unknown) => this.#context.log.warn(`could not close the look-up: ${messageOf(error)}`));
    if (closed) this.#context.shared.atEnd(() => closed);
  }

  #miss(key: unknown): null {
    const { required, field } = this.#settings;
    if (required) throw new RecordError(`'${field}' is required, but nothing was found for the key ${show(key)}`);
    return null;
  }

  #want(key: unknown, identity: string, origin: Origin): Wanted {
    const wanted = { key, identity, origin } as Wanted;
    wanted.value = new Promise((resolve, reject) => Object.assign(wanted, { resolve, reject }));
    this.#wanted.set(identity, wanted);
    this.#unsent.push(wanted);
    this.#plan();
    return wanted;
  }

  /** A batch is cut only when a call is free for it, so that it is as full as can be. */
  #plan(): void {
    if (this.#isPlanned || this.#unsent.length === 0) return;
    this.#isPlanned = true;
    void this.#calls.add(async () => {
      // The messages that are ready ask in microtasks, all of which run before the next tick.
      await Promise.resolve().then(() => new Promise((resolve) => process.nextTick(resolve)));
      const batch = this.#unsent.splice(0, this.#maxKeys);
      this.#isPlanned = false;
      this.#plan();
      await this.#answer(batch);
    });
  }

  async #answer(batch: Wanted[]): Promise<void> {
    try {
      const keys = batch.map(({ key }) => key);
      const values = await this.#caller.call(keys, batch[0]!.origin);
      for (const [index, wanted] of batch.entries()) wanted.resolve(values[index]);
    } catch (error) {
      if (batch.length === 1 || !isRecordError(error)) {
        for (const wanted of batch) wanted.reject(error);
      } else {
        await this.#answer(batch.slice(0, batch.length >> 1));
        return this.#answer(batch.slice(batch.length >> 1));
      }
    }
    for (const { identity } of batch) this.#wanted.delete(identity);
  }

  async #find(keys: unknown[]): Promise<readonly unknown[]> {
    if (this.#isClosed) throw new InterruptedError('the look-up is closed');
    const values = await (await (this.#finder ??= this.#open())).find(keys);
    if (values.length === keys.length) return values;
    throw new FatalError(
      `the look-up was given ${keys.length} keys, but returned ${values.length} items. Return one for each key, or a Map`,
    );
  }

  async #open(): Promise<Finder<unknown, unknown>> {
    const { log, signal, shared, outageLimit } = this.#context;
    try {
      return await Promise.resolve().then(() =>
        this.#lookup.openFinder({ polling: outageLimit === Infinity, log, signal, shared }),
      );
    } catch (error) {
      this.#finder = undefined;
      throw isRecordError(error) ? new FatalError(`the look-up can't be opened: ${messageOf(error)}`) : error;
    }
  }
}

/** Equal for keys of one type and value. Whether `7` and `'7'` find the same is for the look-up to say. */
export function identityOf(key: unknown): string {
  return typeof key === 'object' ? `o${encode(key)}` : `${typeof key} ${String(key as string)}`;
}
