/** A page of a list that the library gives whole, in the order of its items' names. */
export function pageByName<Item>(
  all: readonly Item[],
  nameOf: (item: Item) => string,
  { limit, after = '' }: { limit: number; after?: string | undefined },
): { items: Item[]; next: string | undefined } {
  const rest = all.filter((item) => nameOf(item) > after).sort((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1));
  return { items: rest.slice(0, limit), next: rest.length > limit ? nameOf(rest[limit - 1]!) : undefined };
}
