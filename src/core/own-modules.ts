import { readFileSync, realpathSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';

/** It also finds one in a comment, which only adds a file. */
const RELATIVE_IMPORT = /\b(?:from|import|require)\s*(?:\(\s*)?['"`](\.\.?(?:\/[^'"`\n]*)?)['"`]/g;

const ENDINGS = ['', '.ts', '.js', '.json', '/index.ts', '/index.js'];

/** The text of a module, and of each that it imports by a relative path, directly or not. */
export function textsOfModules(first: string): string[] {
  const files = new Set([realpathSync(first)]);
  const texts: string[] = [];
  for (const file of files) {
    const text = readFileSync(file, 'utf8');
    texts.push(text);
    for (const [, specifier] of text.matchAll(RELATIVE_IMPORT)) {
      const found = fileAt(resolve(dirname(file), specifier!));
      if (found) files.add(realpathSync(found));
    }
  }
  return texts;
}

/** TypeScript names a module by the file that it would be compiled to. */
function fileAt(path: string): string | undefined {
  return [...ENDINGS.map((ending) => path + ending), path.replace(/js$/, 'ts')].find(isFile);
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
