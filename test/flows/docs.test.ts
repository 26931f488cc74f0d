import { existsSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { checkJob } from 'millrace';
import { expect, test } from 'vitest';
import { cli } from '../support/cli.ts';
import { blocksOf, pages } from '../support/examples.ts';
import { folder, query, root } from '../support/folder.ts';
import { typeErrors } from '../support/types.ts';

/** A folder with each example of the manual as a module, named for its page. */
function examples() {
  const project = folder();
  for (const name of ['zod', 'rxjs'])
    symlinkSync(join(root, 'node_modules', name), project.path(`node_modules/${name}`), 'junction');
  for (const page of pages)
    for (const [index, code] of blocksOf(page, 'ts').entries())
      project.write(`${page.replace(/^docs\/|\.md$/g, '')}-${index + 1}.ts`, code);
  return project;
}

/** A page without its blocks of code. */
function proseOf(page) {
  return readFileSync(join(root, page), 'utf8').replace(/^```[^]*?^```$/gm, '');
}

/** The anchors that GitHub gives a page's headings. */
function anchorsOf(page) {
  const names = [...proseOf(page).matchAll(/^#+ (.+)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
  return names.map((name, index) => {
    const earlier = names.slice(0, index).filter((other) => other === name).length;
    return earlier === 0 ? name : `${name}-${earlier}`;
  });
}

/** A page's relative links, with their paths counted from the root. */
function linksOf(page) {
  return [...proseOf(page).matchAll(/\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, path, anchor]) => ({
    page,
    target: path ? join(dirname(page), path) : page,
    anchor,
  }));
}

test("the manual's links lead to a file, and to a heading in it", () => {
  const links = pages.flatMap(linksOf);
  expect(links).toContainEqual({ page: 'docs/flows.md', target: 'docs/guarantees.md', anchor: 'secrets' });
  expect(
    links.filter(
      ({ target, anchor }) => !existsSync(join(root, target)) || (anchor && !anchorsOf(target).includes(anchor)),
    ),
  ).toEqual([]);
});

test('the README links to every page', () => {
  const targets = linksOf('README.md').map(({ target }) => target);
  expect(pages.filter((page) => page !== 'README.md' && !targets.includes(page))).toEqual([]);
});

test("the manual's examples compile", () => {
  const project = examples();
  expect(readdirSync(project.path()).filter((name) => name.endsWith('.ts'))).toContain('README-1.ts');
  expect(typeErrors(project)).toBe('');
});

test('each of its jobs passes `millrace check`, which sees the options that types leave open', async () => {
  const { path } = examples();
  const modules = readdirSync(path()).filter(
    (name) => name.endsWith('.ts') && readFileSync(path(name), 'utf8').includes('export default job('),
  );
  expect(modules).toContain('schedules-1.ts');
  const refusals: string[] = [];
  for (const name of modules) await checkJob(path(name)).catch((error) => refusals.push(`${name}: ${error.message}`));
  expect(refusals).toEqual([]);
});

test('its payments job and its own source run', async () => {
  const { path, write } = examples();
  write('in.csv', 'id,booked_on,amount,memo\n1,2026-01-01,1.00,\n2,2026-01-02,2.50,rent\n');
  const options = { cwd: path(), env: { DATABASE_URL: 'sqlite:out.db' } };
  await cli(['run', 'flows-1.ts', 'file=in.csv', 'least=2'], options);
  expect(query(path('out.db'), 'SELECT * FROM payments')).toEqual([[2, '2026-01-02', '2.50', 'RENT']]);
  expect(JSON.parse((await cli(['run', 'channels-1.ts', '--json'], options)).stdout).written).toBe(100);
});
