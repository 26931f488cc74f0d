/** An order of 1 to 5 lines, a fifth of which have no quantity. It depends only on its id. */
export function orderOf(id) {
  const lines = [];
  for (let line = 0; line <= id % 5; line++)
    lines.push({ sku: 'S1', quantity: (Math.floor(id / 7) + line) % 5, cents: (id + line) % 10_000 });
  return { id, customer: 'C1', lines };
}
