import { type Db, MongoClient, type MongoClientOptions } from 'mongodb';
import { InterruptedError, RefusedError } from '../core/errors.ts';
import type { MongoAddress } from './address.ts';
import { classify } from './errors.ts';

/** The URL may set these otherwise. A server that is down is soon reported, and the engine does the waiting. */
const DEFAULTS: MongoClientOptions = {
  appName: 'millrace',
  serverSelectionTimeoutMS: 5000,
  connectTimeoutMS: 10_000,
  socketTimeoutMS: 300_000,
  maxPoolSize: 10,
};

const DURABLE = { w: 'majority', journal: true, wtimeoutMS: 30_000 } as const;

/** The guarantees rest on these, whatever the URL says. */
const FIXED: MongoClientOptions = {
  writeConcern: DURABLE,
  readPreference: 'primary',
  bsonRegExp: true,
};

/** These choose among secondaries, and the driver or the server refuses them for the primary. */
const SECONDARY_OPTIONS = /(?<=[?&])(?:readPreferenceTags|maxStalenessSeconds)=[^&]*&?/gi;

/** A pool of connections to one database, whose writes are durable. It connects on first use. */
export class MongoConnection {
  readonly client: MongoClient;
  readonly db: Db;
  readonly location: string;
  #isClosed = false;

  constructor({ url, database, location }: MongoAddress, options: MongoClientOptions = {}) {
    const inUrl = new URLSearchParams(url.split('?')[1]?.toLowerCase());
    const defaults = Object.entries(DEFAULTS).filter(([name]) => !inUrl.has(name.toLowerCase()));
    this.location = location;
    try {
      const forPrimary = url.replaceAll(SECONDARY_OPTIONS, '');
      this.client = new MongoClient(forPrimary, { ...Object.fromEntries(defaults), ...options, ...FIXED });
      // In the client's, `journal=false` from the URL would win.
      this.db = this.client.db(database, { writeConcern: DURABLE });
    } catch (error) {
      throw classify(error, location);
    }
  }

  /** Runs `work`, and classes the driver's errors. `place` names what is being used, such as a collection. */
  async guard<T>(work: () => Promise<T>, place: string = this.location): Promise<T> {
    // Connecting again would keep the process alive.
    if (this.#isClosed) throw new InterruptedError(`the connection to ${this.location} has been closed`);
    try {
      // After a first connection has failed, the driver does not try another by itself.
      await this.client.connect().catch((error: unknown) => this.#explain(error));
      return await work();
    } catch (error) {
      throw classify(error, place);
    }
  }

  /** A standalone server has neither transactions nor change streams. */
  async isStandalone(): Promise<boolean> {
    const { setName, msg } = await this.guard(() => this.db.admin().command({ hello: 1 }));
    return setName === undefined && msg !== 'isdbgrid';
  }

  /** The refusal for a standalone server. `need` is like `the store needs transactions`. */
  needsReplicaSet(need: string, otherwise?: string): RefusedError {
    return new RefusedError(
      `${need}, but ${this.location} is a standalone server. Make it a replica set of one node: start mongod with ` +
        `--replSet rs0, and run rs.initiate() once in mongosh${otherwise ? `. Or ${otherwise}` : ''}`,
    );
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.client.close();
  }

  #explain(error: unknown): never {
    if (!(error instanceof Error && 'syscall' in error && error.syscall === 'open')) throw error;
    throw new RefusedError(
      `the URL of ${this.location} names a file that can't be read: ${error.message}. Correct the URL`,
    );
  }
}
