import { readFileSync } from 'node:fs';
import { openStore } from 'millrace';
import { describe, expect, test } from 'vitest';
import { testStore } from '../support/flows.ts';
import { exec, folder } from '../support/folder.ts';
import { storeConformance } from './conformance.ts';

describe('in a file', () => {
  storeConformance(() => testStore(`sqlite:${folder().store}`));
});
describe('in memory', () => {
  storeConformance(() => testStore('memory:'));
});

test('a store of a newer format is refused and left as it is', async () => {
  const { store } = folder();
  await (await openStore(store)).close();
  exec(store, 'UPDATE millrace_format SET version = 2');
  const before = readFileSync(store);
  await expect(openStore(store)).rejects.toThrow('has format version 2, but this Millrace reads only up to version 1');
  expect(readFileSync(store).equals(before)).toBe(true);
});

test('what is no store is refused by name, with no password', async () => {
  const notes = folder().write('notes.txt', 'These are notes, and no database.');
  await expect(openStore(notes)).rejects.toThrow(`the store ${notes} can't be opened: file is not a database`);
  await expect(openStore('redis://me:hunter2@localhost')).rejects.toThrow("but it is 'redis://me:***@localhost'");
});
