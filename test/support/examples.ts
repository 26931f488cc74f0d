import { readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { loadJob } from 'millrace';
import { testJob } from 'millrace/testing';
import { toJson } from '../../src/core/json.ts';
import { jsonLines } from './cli.ts';
import { folder, root } from './folder.ts';

/** The manual, by paths from the root. */
export const pages = [
  'README.md',
  'CONTRIBUTING.md',
  ...readdirSync(join(root, 'docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

/** A page's blocks of code in one language. `''` stands for those that name none. */
export function blocksOf(page: string, language: string): string[] {
  return [...readFileSync(join(root, page), 'utf8').matchAll(/^```(\w*)\n([^]*?)^```$/gm)]
    .filter(([, named]) => named === language)
    .map(([, , code]) => code!);
}

export interface Example {
  /** The heading that it stands under. */
  title: string;
  code: string;
  expected: unknown[];
}

/** Each `ts` block of a Markdown page whose next block, under the same heading, is a `jsonl` one. */
export function examplesIn(page: string): Example[] {
  const examples: Example[] = [];
  let title = '';
  let code: string | undefined;
  for (const [, heading, language, text] of page.matchAll(/^#+ (.+)$|^```(\w*)\n([^]*?)^```$/gm)) {
    if (language === 'jsonl' && code !== undefined) examples.push({ title, code, expected: jsonLines(text) });
    title = heading ?? title;
    code = language === 'ts' ? text : undefined;
  }
  return examples;
}

/** Runs a flow module in virtual time, and gives what it writes to `results('out')` as its JSON Lines would read. */
export async function outputOf({ code }: Example) {
  const project = folder();
  for (const name of ['zod', 'rxjs'])
    symlinkSync(join(root, 'node_modules', name), project.path(`node_modules/${name}`), 'junction');
  const result = await testJob(await loadJob(project.write('example.ts', code)));
  return result.outputOf("results 'out'").map((value) => JSON.parse(toJson(value ?? null)));
}
