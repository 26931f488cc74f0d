import { RefusedError } from '../../core/errors.ts';
import { inboundOf } from '../../core/inbound.ts';
import { type FlowPlan, inputsOf } from '../../core/plan.ts';
import { shardsOf } from '../../core/shards.ts';
import { labelsOf, literal, type Manifest, objectOf, podTemplate, type Workload } from './pod-template.ts';
import type { SurveyedJob } from './survey.ts';

const PORTS = { http: 4680, webhooks: 4681 };

/** One can be replaced while the other works. */
const PODS = 2;

/** A pod goes on answering for this many seconds, while it is taken out of the Service. */
const LINGER = 5;

/** The service, with what reaches it, keeps it up and scales it. */
export function deploymentOf(workload: Workload, jobs: readonly SurveyedJob[]): Manifest[] {
  const { pods = PODS, prometheus, label = [] } = workload;
  const labels = labelsOf(workload, 'service');
  const inputs = jobs.flatMap(({ flows }) => flows.flatMap(inputsOf));
  const hasWebhooks = inputs.some(({ source }) => inboundOf(source)?.checksCaller);
  const ports = Object.entries(PORTS).filter(([name]) => name === 'http' || hasWebhooks);
  const probe = (path: string, periodSeconds: number, failureThreshold: number): Manifest => ({
    httpGet: { path, port: 'http' },
    periodSeconds,
    timeoutSeconds: Math.min(periodSeconds, 10),
    failureThreshold,
  });
  const template = podTemplate(workload, labels, {
    args: [
      'serve',
      '--host=0.0.0.0',
      `--port=${PORTS.http}`,
      ...(hasWebhooks ? ['--webhook-host=0.0.0.0', `--webhook-port=${PORTS.webhooks}`] : []),
      ...label.map((name) => `--label=${literal(name)}`),
    ],
    container: {
      ports: ports.map(([name, containerPort]) => ({ name, containerPort })),
      startupProbe: probe('/livez', 2, 150),
      readinessProbe: probe('/readyz', 5, 2),
      // Flows share the event loop, so a busy one may keep an answer waiting.
      livenessProbe: probe('/livez', 20, 6),
    },
    spec: {
      topologySpreadConstraints: [
        {
          maxSkew: 1,
          topologyKey: 'kubernetes.io/hostname',
          whenUnsatisfiable: 'ScheduleAnyway',
          labelSelector: { matchLabels: labels },
        },
      ],
    },
    lingers: LINGER,
  });
  return [
    objectOf('apps/v1', 'Deployment', workload, {
      // Each apply would otherwise undo the scaling.
      replicas: prometheus ? undefined : pods,
      selector: { matchLabels: labels },
      strategy: workload.isAlone
        ? { type: 'Recreate' }
        : { type: 'RollingUpdate', rollingUpdate: { maxSurge: '25%', maxUnavailable: 0 } },
      template,
    }),
    objectOf('v1', 'Service', workload, {
      selector: labels,
      ports: ports.map(([name, port]) => ({ name, port, targetPort: name })),
    }),
    objectOf('policy/v1', 'PodDisruptionBudget', workload, {
      maxUnavailable: '25%',
      // No pod is ready while the store is down, which must not keep a node from being drained.
      unhealthyPodEvictionPolicy: 'AlwaysAllow',
      selector: { matchLabels: labels },
    }),
    ...(prometheus ? [scaledObjectOf(workload, jobs, pods)] : []),
  ];
}

/** How many processes the jobs can keep busy. */
export function lanesOf(jobs: readonly SurveyedJob[]): number {
  const ofFlow = (flow: FlowPlan): number => inputsOf(flow)[0]?.partitions?.count ?? 1 + shardsOf(flow).length;
  return jobs.reduce((sum, { flows }) => sum + Math.max(1, ...flows.map(ofFlow)), 0);
}

/** It never scales to no pod: the depth is measured by the pods, which also poll and fire schedules. */
function scaledObjectOf(workload: Workload, jobs: readonly SurveyedJob[], least: number): Manifest {
  const { name, namespace, prometheus, maxPods: most = Math.max(least, lanesOf(jobs)) } = workload;
  if (most < least) throw new RefusedError(`--max-pods is ${most}, but must be at least --pods, which is ${least}`);
  const queued = jobs.flatMap(({ plan, flows }) => {
    const capacities = flows.flatMap(capacitiesOf);
    return capacities.length > 0 ? { job: plan.job.name, capacities } : [];
  });
  if (queued.length === 0) throw new RefusedError('--prometheus scales on the depth of queues, but no flow has one');
  const names = queued.map(({ job }) => job.replaceAll('.', '[.]')).join('|');
  const selector = [`job_name=~${JSON.stringify(names)}`, ...(namespace ? [`namespace="${namespace}"`] : [])];
  // A full queue holds its source back, so all pods must be asked for before the smallest is full.
  const threshold = Math.max(1, Math.floor(Math.min(...queued.flatMap(({ capacities }) => capacities)) / 2 / most));
  return objectOf('keda.sh/v1alpha1', 'ScaledObject', workload, {
    scaleTargetRef: { name },
    minReplicaCount: least,
    maxReplicaCount: most,
    triggers: [
      {
        type: 'prometheus',
        metricType: 'AverageValue',
        metadata: {
          serverAddress: prometheus,
          query: `sum(max by (job_name, step, queue) (millrace_queue_depth{${selector.join(',')}}))`,
          threshold: String(threshold),
        },
      },
    ],
  });
}

function capacitiesOf({ lanes }: FlowPlan): number[] {
  return lanes.flatMap(({ input, stages }) => [
    ...(input?.source.sharedQueue ? [input.source.sharedQueue.capacity] : []),
    ...stages.flatMap(({ component }) => component.gauge?.().capacity ?? []),
  ]);
}
