import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { openSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import { freePort } from '../servers/free-port.ts';

export type Kubectl = (args: string[], input?: string) => Promise<{ stdout: string; stderr: string }>;

/** Starts etcd, the API server and the controllers of workloads, on loopback. They end with this process. */
export async function startControlPlane(folder: string): Promise<Kubectl> {
  const [client, peer, port] = [await freePort(), await freePort(), await freePort()].map(String);
  const [etcd, etcdPeer] = [client, peer].map((each) => `http://127.0.0.1:${each}`);
  const write = (name: string, text: string | Buffer): string => {
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  };
  const start = (program: string, flags: Record<string, string | undefined>): ChildProcess => {
    const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
    const child = spawn(program, args, { stdio: ['ignore', 'ignore', openSync(join(folder, `${program}.log`), 'w')] });
    process.once('exit', () => child.kill('SIGKILL'));
    return child;
  };
  const token = randomBytes(16).toString('hex');
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const key = write('accounts.key', privateKey.export({ type: 'pkcs1', format: 'pem' }));
  const cluster = { server: `https://127.0.0.1:${port}`, 'certificate-authority': join(folder, 'apiserver.crt') };
  const config = write(
    'kubeconfig',
    JSON.stringify({
      apiVersion: 'v1',
      kind: 'Config',
      clusters: [{ name: 'test', cluster }],
      users: [{ name: 'test', user: { token } }],
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
      'current-context': 'test',
    }),
  );
  const kubectl: Kubectl = (args, input = '') => {
    const running = promisify(execFile)('kubectl', [`--kubeconfig=${config}`, `--cache-dir=${folder}/cache`, ...args]);
    running.child.stdin!.on('error', () => {}).end(input);
    return running;
  };

  start('etcd', {
    'data-dir': join(folder, 'etcd'),
    'listen-client-urls': etcd,
    'advertise-client-urls': etcd,
    'listen-peer-urls': etcdPeer,
    'initial-advertise-peer-urls': etcdPeer,
    'initial-cluster': `default=${etcdPeer}`,
  });
  const server = start('kube-apiserver', {
    'etcd-servers': etcd,
    'bind-address': '127.0.0.1',
    'advertise-address': '127.0.0.1',
    'secure-port': port,
    'cert-dir': folder,
    'endpoint-reconciler-type': 'none',
    'authorization-mode': 'RBAC',
    'token-auth-file': write('tokens.csv', `${token},test,test,system:masters\n`),
    'service-cluster-ip-range': '10.0.0.0/24',
    'service-account-issuer': cluster.server,
    'service-account-key-file': key,
    'service-account-signing-key-file': key,
  });
  while (!(await kubectl(['get', '--raw=/readyz']).catch(() => false))) {
    if (server.exitCode !== null) throw new Error(`the API server has ended: see ${folder}/kube-apiserver.log`);
    await setTimeout(1000);
  }
  start('kube-controller-manager', {
    kubeconfig: config,
    'secure-port': '0',
    'leader-elect': 'false',
    controllers: 'job,cronjob,deployment,replicaset,serviceaccount',
  });
  return kubectl;
}
