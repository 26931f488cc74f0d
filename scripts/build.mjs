// Builds dist/: declarations by tsc, and a few bundles by esbuild. Loading a few files instead of hundreds halves the
// time that a small job takes.
import { execFileSync } from 'node:child_process';
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, relative, sep } from 'node:path';
import { build } from 'esbuild';

const { dependencies, peerDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));

/** Bundled, because as installed each is many small files. Their licences go with them. */
const BUNDLED = ['@exodus/bytes', 'rxjs', 'p-queue', 'lossless-json'];

/** Loaded with `require`, which spares Node from scanning their source for exports. */
const COMMON_JS = /^(?:better-sqlite3|commander|mongodb|mysql2|papaparse|pg|pino)$/;

/** It needs nothing else of the package, and a load waits for it to start. */
const STANDS_ALONE = './channels/sql/sqlite/commit-worker.ts';

/** What every job loads of each folder. */
const INDEXES = { src: ['src/index.ts', 'src/kit.ts'], channels: ['channels/index.ts'] };

const requireCommonJs = {
  name: 'require-common-js',
  setup(bundler) {
    bundler.onResolve({ filter: COMMON_JS }, ({ path, namespace }) =>
      namespace === 'required' ? { path, external: true } : { path, namespace: 'required' },
    );
    bundler.onLoad({ filter: /./, namespace: 'required' }, ({ path }) => ({
      contents: `module.exports = require('${path}');`,
    }));
  },
};

/**
 * esbuild makes a file for each set of entry points that share a module, and each `import()` is an entry point. That
 * would cut what every job needs into a hundred files, so an entry point first imports the indexes of its folder.
 */
const withIndex = {
  name: 'with-index',
  setup(bundler) {
    bundler.onResolve({ filter: /\.ts$/ }, ({ path, kind, resolveDir }) =>
      kind === 'dynamic-import' || (kind === 'entry-point' && path !== STANDS_ALONE)
        ? { path: relative('.', join(resolveDir, path)).replaceAll(sep, '/'), namespace: 'entry' }
        : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: 'entry' }, ({ path }) => {
      const [hashbang] = /^(?:#!.*\n)?/.exec(readFileSync(path, 'utf8'));
      const imports = INDEXES[path.split('/')[0]].map((index) => `import './${index}';`).join(' ');
      return { contents: `${hashbang}${imports} export * from './${path}';`, resolveDir: '.' };
    });
  },
};

rmSync('dist', { recursive: true, force: true });
execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', '--project', 'tsconfig.build.json'], {
  stdio: 'inherit',
});

const forNode = {
  outdir: 'dist',
  bundle: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  external: [
    'millrace',
    ...Object.keys({ ...dependencies, ...peerDependencies }).filter((name) => !BUNDLED.includes(name)),
  ],
  alias: { rxjs: './node_modules/rxjs/dist/esm/index.js' },
  banner: {
    js: "import { createRequire as requireFrom } from 'node:module'; const require = requireFrom(import.meta.url);",
  },
};

const library = await build({
  ...forNode,
  metafile: true,
  entryPoints: {
    index: 'src/index.ts',
    channels: 'channels/index.ts',
    kit: 'src/kit.ts',
    testing: 'src/testing/index.ts',
    cli: 'src/cli/main.ts',
    'stage-thread': 'src/jobs/stage-thread.ts',
    'partition-thread': 'src/jobs/partitions/partition-thread.ts',
    'commit-worker': STANDS_ALONE,
  },
  splitting: true,
  plugins: [requireCommonJs, withIndex],
});

// By itself, so that what it shares with the store stays in the store's file.
await build({ ...forNode, entryPoints: ['src/store/sql/store-worker.ts'], plugins: [requireCommonJs] });

const dashboard = await build({
  metafile: true,
  entryPoints: { app: 'src/service/dashboard/main.tsx' },
  outdir: 'dist/dashboard',
  bundle: true,
  minify: true,
  format: 'esm',
  target: ['chrome123', 'firefox121', 'safari17.5'],
  banner: { js: '/*! The licences of preact, uPlot and dagre are in THIRD-PARTY-LICENCES.txt of this package. */' },
});
cpSync('src/service/dashboard/public', 'dist/dashboard', { recursive: true });

const inputs = [library, dashboard].flatMap(({ metafile }) => Object.keys(metafile.inputs));
const folders = new Set(inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []));
// dagre comes with graphlib already inside it.
folders.add('node_modules/@dagrejs/graphlib');
const licences = [...folders].map((folder) => {
  const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  return `${folder.replace(/^.*node_modules\//, '')}\n\n${readFileSync(join(folder, file), 'utf8')}`;
});
writeFileSync('dist/THIRD-PARTY-LICENCES.txt', licences.join('\n\n'));
