import { basename, resolve } from 'node:path';
import { RefusedError } from '../../core/errors.ts';
import { exitAfter } from '../exit-codes.ts';
import { keepStdoutClear, print, printable } from '../output.ts';
import { parseParams } from '../params.ts';
import { batchName, cronJobOf, jobOf } from './batch.ts';
import { deploymentOf, lanesOf } from './deployment.ts';
import { LocalPlaces } from './local-places.ts';
import { objectName } from './names.ts';
import type { Manifest, Workload } from './pod-template.ts';
import { type K8sFlags, type Kind, type Settings, settingsOf } from './settings.ts';
import { type Survey, survey } from './survey.ts';
import { escapeUnsafe, toYaml } from './yaml.ts';

const ONLY_FOR: [key: keyof K8sFlags, flag: string, kinds: Kind[]][] = [
  ['ttl', '--ttl', ['job', 'cronjob']],
  ['newInstance', '--new-instance', ['job']],
  ['label', '--label', ['deployment']],
  ['prometheus', '--prometheus', ['deployment']],
];

export function printManifests(module: string, pairs: string[], flags: K8sFlags): Promise<never> {
  keepStdoutClear();
  // A refusal stays off stdout, where kubectl would take it for a manifest.
  return exitAfter({}, async () => {
    const settings = settingsOf(flags);
    const params = parseParams(pairs);
    const surveyed = await survey(module, params);
    const kind = kindOf(surveyed, flags);
    if (kind === 'deployment' && pairs.length > 0)
      throw new RefusedError('the service takes no parameters. Give them in the module, as schedule: { params }');
    const places = new LocalPlaces(surveyed, settings.volume !== undefined);
    places.refuseVanishingOutput();
    places.refuseSealedInput();
    const alone = aloneWith(places.database, settings);

    const { path, jobs, variables, isFolder } = surveyed;
    const named = (isNeeded: boolean): string[] =>
      [...variables].flatMap(([name, needs]) => (needs === isNeeded ? name : [])).toSorted();
    const needed = [
      ...new Set(['MILLRACE_STORE', ...(kind === 'deployment' ? ['MILLRACE_TOKEN'] : []), ...named(true)]),
    ];
    const odd = needed.find((name) => !/^[a-z_][\w.-]*$/i.test(name));
    if (odd !== undefined) throw new RefusedError(`the variable '${odd}' has a name that no Secret's key can have`);

    const first = jobs[0]!;
    const workload = (name: string): Workload => ({ ...settings, ...alone, name: settings.name ?? name, path, needed });
    const manifests: Manifest[] =
      kind === 'deployment'
        ? deploymentOf(workload(objectName(isFolder ? basename(resolve(module)) : first.plan.job.name)), jobs)
        : [(kind === 'job' ? jobOf : cronJobOf)(workload(batchName(first, params, kind === 'cronjob')), first, params)];

    const optional = named(false).filter((name) => !needed.includes(name));
    const keys = [
      `The Secret ${settings.secret} must have the keys ${needed.join(', ')}.`,
      ...(optional.length > 0 ? [`The flows may also read ${optional.join(', ')}.`] : []),
    ].map((line) => escapeUnsafe(JSON.stringify(line).slice(1, -1)));
    await print(
      flags.json
        ? escapeUnsafe(JSON.stringify({ apiVersion: 'v1', kind: 'List', items: manifests }, undefined, 2))
        : [...keys.map((line) => `# ${line}`), manifests.map(toYaml).join('\n---\n')].join('\n'),
    );
    for (const note of [...(flags.json ? keys : []), ...notesOn(surveyed, kind, settings)])
      process.stderr.write(`note: ${printable(note)}\n`);
  });
}

function aloneWith(database: string | undefined, { pods = 1, prometheus }: Settings): Partial<Workload> {
  if (database === undefined) return {};
  if (pods === 1 && !prometheus) return { pods, isAlone: true };
  throw new RefusedError(
    `several pods would share the SQLite database ${database}, which is unsafe between machines. Use one pod, or a database server`,
  );
}

function kindOf({ isFolder, jobs }: Survey, flags: K8sFlags): Kind {
  const { job, isPolling } = jobs[0]!.plan;
  const usual = isFolder ? 'deployment' : job.schedule?.times ? 'cronjob' : isPolling ? 'deployment' : 'job';
  const { kind = usual } = flags;
  if (isFolder && kind !== 'deployment') throw new RefusedError(`a ${kind} runs one module, but a folder is given`);
  for (const [key, flag, kinds] of ONLY_FOR)
    if (flags[key] && !kinds.includes(kind))
      throw new RefusedError(`${flag} is only for --kind ${kinds.join(' or ')}, but this is a ${kind}`);
  if (flags.newInstance && isPolling)
    throw new RefusedError(
      `${job.name} polls, so with --new-instance each pod would start it over. Use millrace reset`,
    );
  return kind;
}

function* notesOn({ jobs }: Survey, kind: Kind, { prometheus }: Settings): Generator<string> {
  const { job } = jobs[0]!.plan;
  if (kind !== 'deployment' && job.notify) yield `only the service sends notices, so a ${kind} won't notify anyone`;
  if (kind === 'cronjob' && job.schedule?.written.retryAfter)
    yield 'Kubernetes has its own waits between attempts, so schedule.retryAfter has no effect';
  if (prometheus && lanesOf(jobs) === 1)
    yield `${job.name} runs in one pod at a time, so more won't drain its queue sooner. Give the queue shards`;
}
