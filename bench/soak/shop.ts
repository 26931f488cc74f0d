import { deepStrictEqual } from 'node:assert';
import { join } from 'node:path';
import Database from 'better-sqlite3';

const SHOPS = 1000;

export const priceOf = (article: number): number => 100 + (article % 900);

interface Priced {
  id: number;
  shop: number;
  cents: number;
}

/** The databases that the soak's flow reads and writes, with a model of what it must make of the orders. */
export class Shop {
  /** How many rows the flow has to read. */
  placed = 0;
  /** How many of those must become dead letters. */
  bad = 0;
  /** The latest that must be in the results. */
  readonly latest: Priced[] = [];
  readonly #expected = Array.from({ length: SHOPS }, (_, shop) => ({ shop, orders: 0, cents: 0 }));
  readonly #orders: Database.Database;
  readonly #takings: Database.Database;

  constructor(folder: string) {
    const create = (file: string, table: string): Database.Database =>
      new Database(join(folder, file)).exec(`PRAGMA journal_mode = WAL; CREATE TABLE ${table}`);
    this.#orders = create('shop.db', 'orders (id INTEGER PRIMARY KEY, reference TEXT, shop INTEGER, lines TEXT)');
    this.#takings = create('takings.db', 'takings (shop INTEGER, orders INTEGER, cents INTEGER)');
  }

  /** One row in 50 repeats the one before, one in 200 needs a call, and one in 20,000 is bad. */
  place(count: number): void {
    const insert = this.#orders.prepare('INSERT INTO orders VALUES (?, ?, ?, ?)');
    this.#orders.transaction(() => {
      for (const end = this.placed + count; this.placed < end;) {
        const id = ++this.placed;
        const [isRepeat, isBad] = [id % 50 === 0, id % 20_000 === 7];
        const shop = (id * 7919) % SHOPS;
        const lines: { article: number; cents?: number }[] = [{ article: id, cents: isBad ? -1 : id % 5000 }];
        if (id % 4 === 1) lines.push(id % 200 === 1 ? { article: id } : { article: id, cents: 250 });
        const reference = (Math.imul(isRepeat ? id - 1 : id, 0x9e3779b1) >>> 0).toString(36);
        insert.run(id, reference, shop, JSON.stringify(lines));
        if (isBad) this.bad++;
        else if (!isRepeat)
          this.#expect({ id, shop, cents: lines.reduce((sum, line) => sum + (line.cents ?? priceOf(id)), 0) });
      }
    })();
  }

  /** How many good orders are not yet in the takings. */
  get outstanding(): number {
    const written = this.#takings.prepare<[], number>('SELECT total(orders) FROM takings').pluck().get()!;
    return this.#expected.reduce((sum, { orders }) => sum + orders, 0) - written;
  }

  check(): void {
    const takings = 'SELECT shop, sum(orders) AS orders, sum(cents) AS cents FROM takings GROUP BY shop ORDER BY shop';
    const expected = this.#expected.filter(({ orders }) => orders > 0);
    deepStrictEqual(this.#takings.prepare(takings).all(), expected);
  }

  close(): void {
    this.#orders.close();
    this.#takings.close();
  }

  #expect(order: Priced): void {
    this.#expected[order.shop]!.orders++;
    this.#expected[order.shop]!.cents += order.cents;
    if (this.latest.push(order) === 20_000) this.latest.splice(0, 10_000);
  }
}
