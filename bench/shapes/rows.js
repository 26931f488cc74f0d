// Rows of unlike shapes. Each has an `id`, counted from 1, and a `tag` by which patterns group it.

const WORDS = ['Gebühr', '請求書', 'счёт', '"late"', 'a, b', 'line\nbreak', '🧾', '<b> & co', 'back\\slash', 'paid'];
const CELLS = {
  integer: (n) => n % 100_000,
  decimal: (n) => `${n % 10_000}.${10 + (n % 89)}`,
  text: (n) => `item ${n % 100_000}`,
  date: (n) => `2024-0${1 + (n % 9)}-${10 + (n % 19)}`,
};
const TYPES = Object.keys(CELLS);

/** Looks random, and is the same in each process. */
const mixed = (n) => Math.imul(n ^ (n >>> 7), 0x9e3779b1) >>> 4;

function flat(width) {
  const own = Array.from({ length: width - 2 }, (_, at) => [`field_${at}`, TYPES[at % TYPES.length]]);
  return {
    columns: Object.fromEntries(own),
    rest: (seed) => Object.fromEntries(own.map(([name, type], at) => [name, CELLS[type](mixed(seed * 1000 + at))])),
  };
}

const SHAPES = {
  '6 columns': flat(6),
  '3 columns': flat(3),
  '300 columns': flat(300),
  'long text': {
    columns: { body: 'text' },
    rest: (seed) => ({ body: Array.from({ length: 500 }, (_, at) => WORDS[mixed(seed * 1000 + at) % 10]).join(' ') }),
  },
  'nested JSON': {
    rest: (seed) => ({
      customer: { name: `name ${seed}`, address: { city: 'Köln', point: [50.9 + seed / 1000, 6.95] }, isNew: false },
      items: [1, 2, 3, 4].map((line) => ({ line, price: CELLS.decimal(mixed(seed + line)), labels: ['a', 'b'] })),
    }),
  },
  // Nine rows in ten have one tag.
  'skewed keys': { ...flat(6), tagOf: (id) => (id % 10 === 0 ? `t${mixed(id) % 50_000}` : 'hot') },
};

/** Times the scale, there are as many rows as take this much as JSON, or this many if they are small. */
const MOST = { bytes: 10e6, rows: 60_000 };

export function rowsOf(shape, scale) {
  const { columns, rest, tagOf = (id) => `t${mixed(id) % 50_000}` } = SHAPES[shape];
  // Parsed objects are laid out as a file's rows are, and are quick to copy.
  const patterns = Array.from({ length: 101 }, (_, seed) =>
    JSON.stringify({ id: 100_000, tag: 't10000', ...rest(seed) }),
  );
  const bytes = Buffer.byteLength(patterns.join('\n')) / patterns.length;
  const parsed = patterns.map((text) => JSON.parse(text));
  return {
    columns: columns && { id: 'integer', tag: 'text', ...columns },
    count: Math.round(scale * Math.min(MOST.rows, MOST.bytes / bytes)),
    bytes,
    rowAt: (id) => {
      const row = { ...parsed[id % parsed.length] };
      row.id = id;
      row.tag = tagOf(id);
      return row;
    },
  };
}
