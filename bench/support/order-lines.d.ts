export interface Order {
  id: number;
  customer: string;
  lines: { sku: string; quantity: number; cents: number }[];
}

export function orderOf(id: number): Order;
