import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { transformSync } from 'esbuild';
import { expect, test } from 'vitest';
import { folder, root } from '../support/folder.ts';

const page = readFileSync(join(root, 'docs/testing-flows.md'), 'utf8');
const examples = [...page.matchAll(/^## (.+)\n[^]*?```ts\n([^]*?)```/gm)].map(([, title, code]) => ({
  title,
  code: code!,
}));

test.each(examples)("the manual's example under $title passes with Node's own test runner", async ({ code }) => {
  const file = folder().write('example.js', transformSync(code, { loader: 'ts' }).code);
  const { stdout } = await promisify(execFile)(process.execPath, ['--test-reporter=tap', file]).catch((error) => error);
  expect(stdout).toMatch(/^# pass [1-9]\d*\n# fail 0\n# cancelled 0$/m);
});
