// What sort, join and match should give, by the plainest means. Keys and measures are numbers or null.

export const compareNullLast = (a, b, sign = 1) =>
  a === null || b === null ? Number(a === null) - Number(b === null) : sign * (a - b);

export function joinModel(lefts, rights, keyOf, type) {
  const meets = (left, right) => keyOf(left) !== null && keyOf(left) === keyOf(right);
  const joined = lefts.flatMap((left) => {
    const pairs = rights.filter((right) => meets(left, right)).map((right) => ({ left, right }));
    return pairs.length === 0 && ['left', 'full'].includes(type) ? [{ left, right: null }] : pairs;
  });
  const lone = rights.filter((right) => ['right', 'full'].includes(type) && !lefts.some((left) => meets(left, right)));
  return [...lone.map((right) => ({ left: null, right })), ...joined].toSorted((a, b) =>
    compareNullLast(keyOf(a.left ?? a.right), keyOf(b.left ?? b.right)),
  );
}

/** In no particular order. `within` has tolerances by field. */
export function matchModel(lefts, rights, keyOf, within: Record<string, number> = {}, duplicates = 'ambiguous') {
  const fields = Object.keys(within);
  const records = [
    ...lefts.map((value) => ({ side: 'left', value })),
    ...rights.map((value) => ({ side: 'right', value })),
  ];
  const isWhole = ({ value }) => keyOf(value) !== null && fields.every((field) => value[field] !== null);
  const near = (a, b, scale) =>
    isWhole(a) &&
    isWhole(b) &&
    keyOf(a.value) === keyOf(b.value) &&
    fields.every((field) => Math.abs(a.value[field] - b.value[field]) <= scale * within[field]!);
  const outcomes: { status; left; right }[] = [];
  const give = (status, ...given) =>
    outcomes.push({
      status,
      left: null,
      right: null,
      ...Object.fromEntries(given.map(({ side, value }) => [side, value])),
    });

  const rest = records.filter((record) => {
    const equal = records.filter((other) => near(record, other, 0));
    const own = equal.filter(({ side }) => side === record.side);
    const partner = equal.filter(({ side }) => side !== record.side)[own.indexOf(record)];
    if (own.length === equal.length || (duplicates === 'pair' && !partner)) return true;
    if (equal.length > 2 && duplicates !== 'pair') give('ambiguous', record);
    else if (record.side === 'left') give('matched', record, partner);
    return false;
  });
  const candidates = (record) => rest.filter((other) => other.side !== record.side && near(record, other, 1));
  for (const record of rest) {
    const [first, second] = candidates(record);
    if (!first) give(`${record.side}Only`, record);
    else if (second || candidates(first).length > 1) give('ambiguous', record);
    else if (record.side === 'left') give('matched', record, first);
  }
  return outcomes;
}

export const asMultiset = (values) => values.map((value) => JSON.stringify(value)).toSorted();
