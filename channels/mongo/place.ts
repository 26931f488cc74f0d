import { FatalError } from 'millrace';
import { type MongoAddress, toJson } from 'millrace/kit';
import type { Collection, CollectionInfo, Db, Document, IndexDescriptionInfo } from 'mongodb';
import { type Borrowed, Shared } from '../database/shared.ts';
import { CODES, MongoConnection, serverCodeOf } from './driver.ts';

export interface PlaceSettings {
  address: MongoAddress;
  name: string;
  label: string;
  poolSize: number | undefined;
  statementTimeout: number | undefined;
}

const pools = new Shared<MongoConnection>();

/** The collection that a reader or a writer has open, on the pool that all of its URL share. */
export class Place {
  readonly name: string;
  /** Names it in messages. */
  readonly label: string;
  readonly connection: MongoConnection;
  readonly db: Db;
  readonly collection: Collection;
  /** Options for each read and write of the user's documents. */
  readonly limits: { maxTimeMS?: number };
  readonly #pool: Borrowed<MongoConnection>;

  private constructor({ address, name, label, poolSize, statementTimeout }: PlaceSettings) {
    const options = poolSize ? { maxPoolSize: poolSize } : {};
    this.#pool = pools.borrow(toJson(address), () => new MongoConnection(address, options));
    this.name = name;
    this.label = label;
    this.connection = this.#pool.value;
    this.db = this.connection.db;
    this.collection = this.db.collection(name);
    this.limits = statementTimeout ? { maxTimeMS: Math.ceil(statementTimeout) } : {};
  }

  /** The place stays open unless `use` fails. */
  static async open<R>(settings: PlaceSettings, use: (place: Place) => Promise<R>): Promise<R> {
    const place = new Place(settings);
    try {
      return await place.guard(() => use(place));
    } catch (error) {
      await place.close();
      throw error;
    }
  }

  /** Classes the driver's errors, and names this place in them. */
  guard<R>(work: () => Promise<R>): Promise<R> {
    return this.connection.guard(work, this.label);
  }

  /** What the server says of this collection or another, if it is there. */
  async info(name: string = this.name): Promise<CollectionInfo | undefined> {
    const [info] = await this.db.listCollections({ name }, { nameOnly: false }).toArray();
    return info;
  }

  /** MongoDB would take a misspelled name for an empty collection. */
  async requireExisting(): Promise<CollectionInfo> {
    const info = await this.info();
    if (!info) throw new FatalError(`there is no ${this.label}. Check its name, or create it`);
    return info;
  }

  /** The names of the database's collections that start so. The prefix has only letters, digits and `_`. */
  async namesWith(prefix: string): Promise<string[]> {
    const found = await this.db.listCollections({ name: { $regex: `^${prefix}` } }, { nameOnly: true }).toArray();
    return found.map(({ name }) => name);
  }

  async create(name: string, options: Document = {}): Promise<void> {
    await this.db.createCollection(name, options).catch((error: unknown) => {
      if (serverCodeOf(error) !== CODES.namespaceExists) throw error;
    });
  }

  indexes(): Promise<IndexDescriptionInfo[]> {
    return this.collection.indexes();
  }

  close(): Promise<void> {
    return this.#pool.giveBack();
  }
}
