import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { root } from './folder.ts';

/** What the compiler says of a folder's modules, as a strict project of a user's. */
export function typeErrors({ path, write }) {
  const typeRoots = [join(root, 'node_modules/@types')];
  write(
    'tsconfig.json',
    JSON.stringify({
      compilerOptions: {
        strict: true,
        declaration: true,
        noEmit: true,
        module: 'nodenext',
        types: ['node'],
        typeRoots,
      },
    }),
  );
  const { stdout, stderr } = spawnSync(process.execPath, [join(root, 'node_modules/typescript/bin/tsc')], {
    cwd: path(),
    encoding: 'utf8',
  });
  return stdout + stderr;
}
