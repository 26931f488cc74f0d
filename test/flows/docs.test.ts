import { readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cli } from '../support/cli.ts';
import { folder, query, root } from '../support/folder.ts';
import { typeErrors } from '../support/types.ts';

const pages = ['README.md', ...readdirSync(join(root, 'docs')).map((name) => `docs/${name}`)];

/** A folder with each example of the manual as a module, named for its page. */
function examples() {
  const project = folder();
  for (const name of ['zod', 'rxjs'])
    symlinkSync(join(root, 'node_modules', name), project.path(`node_modules/${name}`), 'junction');
  for (const page of pages) {
    const blocks = [...readFileSync(join(root, page), 'utf8').matchAll(/```ts\n([^]*?)```/g)];
    for (const [index, [, code]] of blocks.entries())
      project.write(`${page.replace(/^docs\/|\.md$/g, '')}-${index + 1}.ts`, code);
  }
  return project;
}

test("the manual's examples compile", () => {
  const project = examples();
  expect(readdirSync(project.path()).filter((name) => name.endsWith('.ts'))).toContain('README-1.ts');
  expect(typeErrors(project)).toBe('');
});

test('its payments job and its own source run', async () => {
  const { path, write } = examples();
  write('in.csv', 'id,booked_on,amount,memo\n1,2026-01-01,1.00,\n2,2026-01-02,2.50,rent\n');
  const options = { cwd: path(), env: { DATABASE_URL: 'sqlite:out.db' } };
  await cli(['run', 'flows-1.ts', 'file=in.csv', 'least=2'], options);
  expect(query(path('out.db'), 'SELECT * FROM payments')).toEqual([[2, '2026-01-02', '2.50', 'RENT']]);
  expect(JSON.parse((await cli(['run', 'channels-1.ts', '--json'], options)).stdout).written).toBe(100);
});
