// The rows of the benchmark of formats. bench/peers/spring-batch makes the same ones.
const WORDS = ['rent', 'invoice', 'refund', 'salary', 'fee', 'order', 'transfer', 'Gebühr'];

const DAYS = Array.from({ length: 1000 }, (_, day) => new Date(Date.UTC(2024, 0, 1 + day)).toISOString().slice(0, 10));

/** Its values are scattered by its id. One memo in twenty has a comma and quotes. */
export function payment(id) {
  const mixed = Math.imul(id, 0x9e3779b1) >>> 2;
  const cents = mixed % 100;
  return {
    id,
    booked_on: DAYS[mixed % 1000],
    account: `AC${mixed % 999_983}`,
    amount: `${mixed % 99_991}.${cents < 10 ? '0' : ''}${cents}`,
    quantity: mixed % 499,
    memo: `${WORDS[(mixed >> 8) % 8]}${(mixed >> 12) % 20 === 0 ? ', "late"' : ''} ${mixed % 999_979}`,
  };
}

/** Sums over each column, to show that all of each row was read. */
export class Sums {
  values = [0, 0, 0, 0, 0, 0, 0];

  add({ id, booked_on: day, account, amount, quantity, memo }) {
    const { values } = this;
    values[0]++;
    values[1] += id;
    values[2] += (day.charCodeAt(8) - 48) * 10 + day.charCodeAt(9) - 48;
    values[3] += account.length;
    values[4] += Math.trunc(Number(amount));
    values[5] += quantity;
    values[6] += memo.length;
  }
}
