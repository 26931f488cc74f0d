import { once } from 'node:events';
import { symlinkSync } from 'node:fs';
import { type IncomingMessage, request } from 'node:http';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { jsonLines, launch } from './cli.ts';
import { folder, root } from './folder.ts';

const IMPORTS = `import { env, FatalError, from, job, pause, poll, read, results, sequence, step } from 'millrace';
import { csv, jsonl, sql, webhook } from 'millrace/channels';
import { z } from 'zod';
`;

/** A folder with a module for each job's definition. */
export function projectOf(jobs: Record<string, string>) {
  const project = folder();
  symlinkSync(join(root, 'node_modules/zod'), project.path('node_modules/zod'), 'junction');
  const modules = Object.entries(jobs).map(([name, definition]) =>
    project.write(`${name}.js`, `${IMPORTS}export default job({ name: '${name}', ${definition} });`),
  );
  return { ...project, modules };
}

/** Starts `millrace serve` on a free loopback port. By default it asks for no token unless `env` has one. */
export async function startService(project, { env = {}, args = [] as string[], trustLocal = true } = {}) {
  if (trustLocal) args = [...args, '--trust-local'];
  const running = launch(['serve', ...project.modules, '--port', '0', ...args], {
    cwd: project.path(),
    env: { MILLRACE_TOKEN: '', ...env },
  });
  await running.said('"listening"');
  const line = running.output.stderr.split('\n').find((each) => each.includes('"listening"'));
  if (!line) throw new Error(`the service did not start:\n${running.output.stderr}`);
  const { url, webhookUrl, tokenFile } = jsonLines(line)[0];
  return { ...running, url, webhookUrl, tokenFile, send: sender(url) };
}

/** Unlike `fetch`, it sends just the headers that it is given. A body that is no text or bytes goes as JSON. */
export function sender(url) {
  return async (method, path, body?, headers = {}) => {
    const isJson = body !== undefined && typeof body !== 'string' && !Buffer.isBuffer(body);
    const sent = request(url, {
      method,
      path,
      agent: false,
      headers: { ...(isJson && { 'content-type': 'application/json' }), ...headers },
    });
    const [reply] = (await once(sent.end(isJson ? JSON.stringify(body) : body), 'response')) as [IncomingMessage];
    const content = await text(reply);
    const json = reply.headers['content-type'] === 'application/json' && content ? JSON.parse(content) : undefined;
    return { status: reply.statusCode, headers: reply.headers, text: content, json };
  };
}

/** Opens a stream of server-sent events. `next()` gives an event's fields, or undefined at the end. */
export async function openEvents(url, headers = {}) {
  const sent = request(url, { agent: false, headers });
  onTestFinished(() => void sent.destroy());
  const [reply] = (await once(sent.end(), 'response')) as [IncomingMessage];
  const lines = createInterface(reply)[Symbol.asyncIterator]();
  async function next() {
    const fields: Record<string, string> = {};
    for (let line; !(line = await lines.next()).done;) {
      const [, name, value] = /^(\w+): ?(.*)/.exec(line.value) ?? [];
      if (name) fields[name] = value!;
      else if ('data' in fields) return fields;
    }
    return undefined;
  }
  return { reply, next, close: () => sent.destroy() };
}
