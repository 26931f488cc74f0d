import Database from 'better-sqlite3';

const STREETS = ['Mill Lane', 'Weir Road', 'Sluice Street', 'Wheel Walk', 'Brook Way', 'Granary Row', 'Ferry Close'];

export function addressesOf(id: number): [billing: string, shipping: string] {
  return [
    `${id} ${STREETS[id % STREETS.length]}, Upper Town`,
    `${id} ${STREETS[(id * 3) % STREETS.length]}, Lower Town`,
  ];
}

/** Makes the table that flows/geocode.ts polls, with two made-up addresses for each customer. */
export function seedCustomers(path: string, count: number): void {
  const db = new Database(path);
  db.exec('CREATE TABLE customers (id INTEGER PRIMARY KEY, billing_address TEXT, shipping_address TEXT)');
  const insert = db.prepare('INSERT INTO customers VALUES (?, ?, ?)');
  db.transaction(() => {
    for (let id = 1; id <= count; id++) insert.run(id, ...addressesOf(id));
  })();
  db.close();
}
