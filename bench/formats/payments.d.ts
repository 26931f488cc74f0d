export interface Payment {
  id: number;
  booked_on: string;
  account: string;
  amount: string;
  quantity: number;
  memo: string;
}

export function payment(id: number): Payment;

export class Sums {
  values: number[];
  add(row: Payment): void;
}
