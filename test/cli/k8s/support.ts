import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { processOf } from '../../../scripts/kubernetes/pod-process.ts';
import { cli, launch } from '../../support/cli.ts';
import { folder, root } from '../../support/folder.ts';

const IMPORTS = `
import { existsSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { env, from, job, pause, poll, read, results, sequence, task } from 'millrace';
import { csv, jsonl, s3, sql, webhook } from 'millrace/channels';
import { z } from 'zod';
const table = (name) => sql(env('DATABASE_URL')).table(name, { create: true });
`;

/** A project with the module `flow.js`, whose job is named `test` unless `definition` says otherwise. */
export function project(definition) {
  const files = folder();
  for (const name of ['zod', 'kubernetes-models', '@kubernetes-models'])
    symlinkSync(join(root, 'node_modules', name), files.path(`node_modules/${name}`));
  files.write('flow.js', `${IMPORTS}export default job({ name: 'test', ${definition} });`);
  const k8s = (args: string[] = [], env = {}, module = 'flow.js') =>
    cli(['k8s', module, '--image=flows:1', '--store=postgres://', ...args], { cwd: files.path(), env });
  return {
    ...files,
    k8s,
    manifests: async (args: string[] = []) => {
      const { stdout, stderr, code } = await k8s(args);
      expect(code === 0 ? '' : stderr).toBe('');
      return [...parseAllDocuments(stdout, { schema: 'yaml-1.1' })].map((document) => document.toJS());
    },
    /** Starts the pod of a template as a process, with the labels that a Job's controller adds. */
    pod({ spec }, secret, { uid = 'first', jobName = 'test', index = '', more = [] as string[] } = {}) {
      const labels = { 'batch.kubernetes.io/controller-uid': uid, 'batch.kubernetes.io/job-name': jobName };
      const { args, env } = processOf({ metadata: { labels }, spec }, secret, files.path());
      const indexed = index && { JOB_COMPLETION_INDEX: index };
      return launch(args.toSpliced(args.indexOf('--'), 0, ...more), { cwd: files.path(), env: { ...env, ...indexed } });
    },
  };
}
