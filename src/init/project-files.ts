import { readFile } from 'node:fs/promises';
import { type Manifest, ownFile, packOwnPackage } from './own-package.ts';

const FROM_TEMPLATE = ['flows/totals.ts', 'input/orders.csv', 'test/totals.test.ts'];

const IGNORED = ['node_modules/', '.millrace/', 'output/', '.env'];

const TSCONFIG = {
  compilerOptions: {
    target: 'es2023',
    module: 'nodenext',
    types: ['node'],
    strict: true,
    noEmit: true,
    allowImportingTsExtensions: true,
    verbatimModuleSyntax: true,
  },
  include: ['flows', 'test'],
};

/** By its path in a new project, what makes each file's content. */
export function projectFiles(manifest: Manifest): Record<string, () => string | Promise<Buffer>> {
  // Millrace is not published, so whatever a registry has under its name is someone else's. deploy/Dockerfile finds a
  // tarball beside package.json.
  const tarball = `millrace-${manifest.version}.tgz`;
  return {
    ...Object.fromEntries(FROM_TEMPLATE.map((path) => [path, () => readFile(ownFile(`template/${path}`))])),
    [tarball]: () => packOwnPackage(manifest),
    'package.json': () => asJson(projectManifest(manifest, tarball)),
    'tsconfig.json': () => asJson(TSCONFIG),
    '.gitignore': () => `${IGNORED.join('\n')}\n`,
  };
}

function projectManifest({ engines, dependencies, devDependencies }: Manifest, tarball: string): object {
  return {
    private: true,
    type: 'module',
    engines,
    scripts: {
      start: 'millrace run flows/totals.ts',
      test: 'tsc && node --import jiti/register --test test/*.test.ts',
    },
    dependencies: { millrace: `file:${tarball}`, zod: dependencies.zod },
    devDependencies: {
      '@types/node': devDependencies['@types/node'],
      jiti: dependencies.jiti,
      typescript: devDependencies.typescript,
    },
    // The script fetches or compiles the binary of the default store's driver.
    allowScripts: { 'better-sqlite3': true },
  };
}

function asJson(value: object): string {
  return `${JSON.stringify(value, undefined, 2)}\n`;
}
