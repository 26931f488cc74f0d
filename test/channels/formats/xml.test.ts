import { pathToFileURL } from 'node:url';
import fc from 'fast-check';
import { xml } from 'millrace/channels';
import { expect, test } from 'vitest';
import { range } from '../../support/flows.ts';
import { folder } from '../../support/folder.ts';
import { load, readInPieces, save, writtenAndRead } from './support.ts';

test('an element with no declared columns is an object of text', async () => {
  const text = `<?xml version="1.0"?><!-- c --><s:shop xmlns:s="urn:s">
    <s:order id="007"><item>a &amp; b</item><item><![CDATA[<c>]]></item><tag>x</tag><sum unit="EUR"> 1.50 </sum><__proto__/></s:order>
    <old><order><order>inner</order></order></old></s:shop>`;
  expect(JSON.stringify((await load(xml, text, { element: 'order', lists: ['tag'] })).rows)).toBe(
    '[{"@id":"007","item":["a & b","<c>"],"tag":["x"],"sum":{"@unit":"EUR","#text":"1.50"},"__proto__":""},{"order":"inner"}]',
  );
  expect((await load(xml, text, { element: 'old/order' })).rows).toEqual([{ order: 'inner' }]);
});

test('a record is read alike, whether or not many of its shape come before it', async () => {
  const good = fc.constantFrom('', '7', ' a ', 'é😀', '&amp;', '&#49;', 'a\r\nb', '\t', ']', '>');
  const odd = fc.constantFrom(
    '<i/>',
    '<!-- </r> -->',
    '<![CDATA[</r>]]>',
    ']]>',
    '\0',
    '\uffff',
    '&',
    '"',
    "'",
    '</r>',
  );
  const text = fc.oneof(
    { arbitrary: good, weight: 60 },
    { arbitrary: odd, weight: 1 },
    { arbitrary: fc.constant('1'), weight: 90 },
  );
  const markup = fc.constantFrom(
    ([a, b, c]) => `\n<r><a>${a}</a><b>${b}</b><c>${c}</c></r>`,
    ([a, b, c]) => `\r\n <r x:c="${c}"\r  d='${b}'>\r\n  <a >${a}</a>\n<e/></r>`,
    ([a, b, c]) => `<r a="${a}" b='${b}' c = "${c}"/>`,
    ([a, b, c]) => `\n<r xml:space="preserve">${b}x<a>${a}</a> <in><c>${c}</c></in></r>`,
  );
  const columns = fc.constantFrom(undefined, {
    a: 'integer?',
    b: 'text?',
    c: 'text?',
    at: { type: 'text', from: '../@n' },
  });
  const records = fc.array(fc.tuple(text, text, text), { minLength: 12, maxLength: 12 });
  await fc.assert(
    fc.asyncProperty(
      markup,
      columns,
      records,
      fc.integer({ min: 200, max: 900 }),
      async (print, declared, cells, cut) => {
        const last = cells.map((each, at) => (at === 6 ? `</g><g n="2">${print(each)}` : print(each)));
        const document = `<all><g n="1">${print(['1', '2', '3']).repeat(90)}${last.join('')}</g></all>`;
        const readBy = (pieces) =>
          readInPieces(xml, document, { element: 'r', columns: declared }, pieces).catch(String);
        // A reader that gives only one small page takes no shape.
        expect(await readBy({ cut, reopens: false })).toEqual(await readBy({ cut: 200, max: 10 }));
      },
    ),
    { seed: 11, numRuns: 200 },
  );
});

test('objects are written as they are read', async () => {
  const rows = [{ '@id': 'a"\n', item: [' x ', { '@n': '1', '#text': '<' }], deep: { er: '' } }];
  expect(await writtenAndRead(xml, rows, { element: 'row' })).toEqual(rows);
  expect(
    await save(xml, [{ n: 1n, at: new Date(0) }, { 'a b': 1 }, { t: '\0' }], {
      element: 'a/b/row',
      namespace: 'urn:x',
    }),
  ).toEqual({
    text: '<?xml version="1.0" encoding="UTF-8"?>\n<a xmlns="urn:x"><b>\n  <row><n>1</n><at>1970-01-01T00:00:00.000Z</at></row>\n</b></a>\n',
    bad: [
      "list record 2: the field 'a b' has no name that XML allows",
      "list record 3: t is '\\x00', which has a character that XML can't hold",
    ],
  });
});

test('a column is a child or an attribute, and is never guessed among several', async () => {
  const text = `<r>
    <row ID="1"><BookedOn>03.04.2026</BookedOn></row>
    <row id="2"><booked_on/></row><row id="3"><booked_on>2026-01-01</booked_on><booked_on/></row>
    <row><booked_on/></row>
    <row id="5"><booked_on><day>1</day></booked_on></row></r>`;
  expect(await load(xml, text, { element: 'row', columns: { id: 'integer', booked_on: 'date?' } })).toEqual({
    rows: [
      { id: 1, booked_on: '2026-04-03' },
      { id: 2, booked_on: null },
    ],
    bad: [
      "line 3, record 3: booked_on may be any of several 'booked_on'. Choose one with the column's from, by [1] or a condition",
      "line 4: id is null or missing. Declare it as 'integer?' if it may be",
      "line 5: booked_on holds elements, not text. Name one of them with the column's from",
    ],
  });
});

const statement = (id, opening, closing, ...entries) => `<Stmt><Acct><Id>${id}</Id></Acct>
  <Bal><Tp><Cd>OPBD</Cd></Tp><Amt>${opening}</Amt></Bal><Bal><Tp><Cd>CLBD</Cd></Tp><Amt>${closing}</Amt></Bal>
  ${entries.map(([side, amount]) => `<Ntry><Amt Ccy="EUR">${amount}</Amt><Side>${side}</Side></Ntry>\n`).join('')}</Stmt>`;

const statements = {
  records: {
    entry: {
      element: 'Ntry',
      columns: {
        account: { type: 'text', from: '../Acct/Id' },
        amount: { type: 'decimal', from: 'Amt' },
        currency: { type: 'text', from: 'Amt/@Ccy' },
        side: 'text',
      },
    },
    statement: {
      element: 'Stmt',
      columns: {
        opening: { type: 'decimal', from: "Bal[Tp/Cd='OPBD']/Amt" },
        closing: { type: 'decimal', from: 'Bal[2]/Amt' },
      },
    },
  },
  totals: {
    statement: { closing: { start: 'opening', sum: ({ side, amount }) => (side === 'D' ? `-${amount}` : amount) } },
  },
};

test('records know what stands around them, wherever the reader is reopened', async () => {
  const text = `<Doc>${statement('A', '0.10', '0.25', ['C', '0.20'], ['D', '0.05'])}${statement('B', '1', '3', ['C', '2'])}</Doc>\n`;
  const whole = await readInPieces(xml, text, statements);
  expect(whole.map(([, row]) => Object.values(row as object).join(' '))).toEqual([
    'entry A 0.20 EUR C',
    'entry A 0.05 EUR D',
    'statement 0.10 0.25',
    'entry B 2 EUR C',
    'statement 1 3',
  ]);
  for (const cut of [1, 7, 50, 1000])
    expect(await readInPieces(xml, text, { ...statements, checkTotals: 'during' }, { cut, max: 1 })).toEqual(whole);
});

test('a balance that does not follow from the entries loads nothing', async () => {
  const text = `<Doc>${statement('A', '1', '3', ['C', '2'])}\n${statement('B', '18.150', '27.050', ['C', '8.850'])}</Doc>`;
  expect(await load(xml, text, statements)).toEqual({
    rows: [],
    bad: [],
    error:
      "file line 5: the totals of the type 'statement' don't hold: closing is 27.050, but the records come to 27.000",
  });
});

test('entities from a DTD are never expanded or fetched', async () => {
  const secret = pathToFileURL(folder().write('secret', 'hidden')).href;
  for (const entity of [`SYSTEM "${secret}"`, '"&f;&f;&f;"']) {
    const text = `<!DOCTYPE r [<!ENTITY f "x"><!ENTITY e ${entity}>]>\n<r><row><a>1</a></row><row><a>&e;</a></row></r>`;
    expect((await load(xml, text, { element: 'row' })).error).toMatch(
      /^file line 2: .* Entities from a DTD are never expanded$/,
    );
  }
});

test.each([
  ['', 'file is empty'],
  ['<r><row/>\n<row><a>1', 'file line 2: the file ends within <a>, so it may be cut off'],
  ['<r>\n<row></r>', 'file line 2: it is not well-formed XML: unexpected close tag'],
  ['<r><row/></r><r/>', 'file line 1: it is not well-formed XML: documents may contain only one root'],
  ['id,name\n1,a\n', expect.stringContaining('it is not well-formed XML: text data outside of root node')],
  [
    '<r><Row><a>1</a></Row></r>',
    "file has no element 'row', but has 'Row', 'a'. If it may have no records, set allowEmpty: true",
  ],
  ['<a>'.repeat(300), 'file line 1: it is nested deeper than the limit of 200 levels'],
  [
    `<r><row>${'x'.repeat(17_000_000)}</row></r>`,
    'file line 1: the record is longer than the limit of 16777216 characters',
  ],
])('a fault of the document fails the job (%#)', async (text, error) => {
  expect((await load(xml, text, { element: 'row' })).error).toEqual(error);
});

test('a long document keeps its lines, and what stands around its records', async () => {
  const order = (n) =>
    `<order>\r\n<id>${n}</id><item><n>${n}</n></item>\n<item><n> ${n % 1000 || 'x'} </n></item></order>\n`;
  const text = `<shop><name>S</name>\n${range(4000).map(order).join('')}`;
  const columns = { n: 'integer', id: { type: 'integer', from: '../id' }, shop: { type: 'text', from: '../../name' } };
  const rows = range(4000).flatMap((id) => (id % 1000 ? [id, id % 1000] : [id]).map((n) => ({ n, id, shop: 'S' })));
  const bad = range(4).map((k) => `line ${3000 * k + 1}: n is 'x', which is not a whole number`);
  expect(await load(xml, `${text}</shop>`, { element: 'item', columns })).toEqual({ rows, bad });
  expect((await load(xml, `${text}</shops>`, { element: 'item', columns })).error).toBe(
    'file line 12002: it is not well-formed XML: unexpected close tag',
  );
});

test('a letter or digit that XML bars from names is never written in one', async () => {
  const rows = [{ 'm²': 1 }, { Nº: 2 }, { '@µg': 3 }, { Größe: '4', '名前·1': '5' }];
  const { text, bad } = await save(xml, rows, { element: 'row' });
  expect(bad).toEqual(
    ['m²', 'Nº', '@µg'].map((name, at) => `list record ${at + 1}: the field '${name}' has no name that XML allows`),
  );
  expect((await load(xml, text, { element: 'row' })).rows).toEqual([rows[3]]);
  expect((await save(xml, [rows[0]], { element: 'row', columns: { 'm²': 'integer' } })).error).toContain(
    "can't write the column 'm²': no element can have that name",
  );
});
