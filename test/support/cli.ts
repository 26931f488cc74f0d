import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { root } from './folder.ts';

/** Starts the command line as a real process. */
export function launch(args: string[], { cwd = root, env = {} } = {}) {
  const child = spawn(process.execPath, [join(root, 'dist/cli.js'), ...args], {
    cwd,
    env: { ...process.env, MILLRACE_LOG_LEVEL: 'info', MILLRACE_STORE: '', MILLRACE_RESULTS: '', ...env },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const output = { stdout: '', stderr: '' };
  child.stdout.on('data', (data) => (output.stdout += data));
  child.stderr.on('data', (data) => (output.stderr += data));
  const ended = once(child, 'close').then(([code, signal]) => ({ code, signal, ...output }));
  return {
    child,
    output,
    ended,
    /** Resolves when stderr has the text, or the process has ended. */
    said: (text) =>
      new Promise<void>((resolve) => {
        const look = () => output.stderr.includes(text) && resolve();
        child.stderr.on('data', look);
        child.on('close', () => resolve());
        look();
      }),
  };
}

export const cli = (args, options = {}) => launch(args, options).ended;

export const jsonLines = (text) =>
  text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
