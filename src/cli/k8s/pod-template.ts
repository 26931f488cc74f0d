import type { Settings } from './settings.ts';
import { MUST_SHARE } from './shared-store.ts';

export type Manifest = Record<string, unknown>;

/** What all objects of one command have in common. */
export interface Workload extends Settings {
  name: string;
  /** The module or folder in the image. */
  path: string;
  /** The keys that the Secret must have. */
  needed: string[];
  /** Set if no two pods may run at once. */
  isAlone?: true;
}

export interface PodParts {
  /** The command and its options, in which Kubernetes replaces `$(NAME)`. */
  args: string[];
  /** What follows the module. It stays as it is. */
  pairs?: string[];
  env?: Manifest[];
  container?: Manifest;
  spec?: Manifest;
  /** Seconds between a pod's deletion and its SIGTERM. */
  lingers?: number;
}

export const CONTAINER = 'millrace';
export const DATA = '/data';

/** The image's. */
const USER = 1000;

/** After its grace period a process takes up to 10 seconds to hand its work back. */
const AFTER_GRACE = 15;

export function labelsOf({ name }: Workload, component?: 'job' | 'service'): Record<string, string> {
  return {
    'app.kubernetes.io/name': 'millrace',
    'app.kubernetes.io/instance': name,
    ...(component && { 'app.kubernetes.io/component': component }),
  };
}

export function objectOf(apiVersion: string, kind: string, workload: Workload, spec: Manifest): Manifest {
  const { name, namespace } = workload;
  return { apiVersion, kind, metadata: { name, namespace, labels: labelsOf(workload) }, spec };
}

/** Kubernetes reads `$$` as `$`, and then replaces nothing. */
export function literal(text: string): string {
  return text.split('$').join('$$');
}

/** Meets the `restricted` Pod Security Standard. */
export function podTemplate(workload: Workload, labels: Record<string, string>, parts: PodParts): Manifest {
  const { image, path, secret, needed, volume, cpu, memory, grace } = workload;
  const { args, pairs = [], env = [], lingers = 0 } = parts;
  const container = {
    name: CONTAINER,
    image,
    args: [...args, `--grace=${grace}s`, '--', ...[path, ...pairs].map(literal)],
    workingDir: volume && DATA,
    // All keys become variables, and a pod doesn't start while one of those that are named is missing.
    envFrom: [{ secretRef: { name: secret } }],
    env: [
      ...needed.map((key) => ({ name: key, valueFrom: { secretKeyRef: { name: secret, key } } })),
      { name: MUST_SHARE, value: 'true' },
      // Files for other machines wait under the home folder. With no volume that is read-only, and so loses nothing.
      ...(volume ? [{ name: 'HOME', value: DATA }] : []),
      ...env,
    ],
    ...parts.container,
    lifecycle: lingers ? { preStop: { sleep: { seconds: lingers } } } : undefined,
    resources: { requests: { cpu, memory }, limits: { memory } },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
    terminationMessagePolicy: 'FallbackToLogsOnError',
    volumeMounts: [{ name: 'tmp', mountPath: '/tmp' }, ...(volume ? [{ name: 'data', mountPath: DATA }] : [])],
  };
  return {
    metadata: { labels },
    spec: {
      ...parts.spec,
      terminationGracePeriodSeconds: lingers + grace + AFTER_GRACE,
      automountServiceAccountToken: false,
      // A Service named `database` would otherwise set DATABASE_PORT, which a module may read.
      enableServiceLinks: false,
      securityContext: {
        runAsNonRoot: true,
        runAsUser: USER,
        runAsGroup: USER,
        fsGroup: USER,
        fsGroupChangePolicy: 'OnRootMismatch',
        seccompProfile: { type: 'RuntimeDefault' },
      },
      containers: [container],
      volumes: [
        { name: 'tmp', emptyDir: {} },
        ...(volume ? [{ name: 'data', persistentVolumeClaim: { claimName: volume } }] : []),
      ],
    },
  };
}
