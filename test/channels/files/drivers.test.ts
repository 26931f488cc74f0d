import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { folder, root } from '../../support/folder.ts';

test('without the drivers the types resolve, and each place says what to install', async () => {
  const { path, write } = folder();
  rmSync(path('node_modules/millrace'));
  for (const name of ['dist', 'package.json'])
    cpSync(join(root, name), path(`node_modules/millrace/${name}`), { recursive: true });
  mkdirSync(path('node_modules/@types'));
  for (const name of [...readdirSync(join(root, 'node_modules')), '@types/node'])
    if (!['ssh2', '@aws-sdk', 'amqplib', 'pg', 'mysql2', '@opentelemetry', '@types'].includes(name))
      symlinkSync(join(root, 'node_modules', name), path(`node_modules/${name}`));
  const program = `import { job, read, results, startJob } from 'millrace';
    import { csv, s3, sftp } from 'millrace/channels';
    const hostKey = 'SHA256:${'A'.repeat(43)}';
    for (const at of [sftp('sftp://me:unused@127.0.0.1:1/a', { hostKey }), s3('s3://b/a', { endpoint: 'http://127.0.0.1:1' })]) {
      const build = () => read(csv(at)).write(results('out'));
      console.log((await startJob(job({ name: 'test', build }), { store: 'memory:' }).finished).error?.message);
    }`;
  const env = { ...process.env, NODE_PATH: '', AWS_EC2_METADATA_DISABLED: 'true' };
  const node = async (...args) => (await promisify(execFile)(process.execPath, args, { cwd: path(), env })).stdout;
  expect(await node(write('main.js', program))).toMatch(/npm install ssh2\n.*npm install @aws-sdk\/client-s3/);
  const tsc = join(root, 'node_modules/typescript/bin/tsc');
  expect(
    await node(tsc, '--noEmit', '--strict', '--module', 'nodenext', '--types', 'node', write('typed.ts', program)),
  ).toBe('');
});
