// Builds dist/: declarations by tsc, and a few bundles by esbuild. Loading a few files instead of hundreds halves the
// time that a small job takes.
import { execFileSync } from 'node:child_process';
import { copyFileSync, readFileSync, rmSync } from 'node:fs';
import { build } from 'esbuild';

const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));

/** Loaded with `require`, which spares Node from scanning their source for exports. */
const COMMON_JS = /^(?:better-sqlite3|bottleneck|papaparse|pino)$/;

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

rmSync('dist', { recursive: true, force: true });
execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', '--project', 'tsconfig.build.json'], {
  stdio: 'inherit',
});

await build({
  entryPoints: {
    index: 'src/index.ts',
    channels: 'channels/index.ts',
    cli: 'src/cli/main.ts',
    'commit-worker': 'channels/sql/sqlite/commit-worker.ts',
  },
  outdir: 'dist',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  // RxJS alone is bundled: as installed it is over 200 files, of which Millrace needs a fifth.
  external: ['millrace', ...Object.keys(dependencies).filter((name) => name !== 'rxjs')],
  alias: { rxjs: './node_modules/rxjs/dist/esm/index.js' },
  plugins: [requireCommonJs],
  banner: { js: "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);" },
});
copyFileSync('node_modules/rxjs/LICENSE.txt', 'dist/LICENSE.rxjs.txt');
