import { sep } from 'node:path';
import { env } from '../../core/env.ts';
import { RefusedError } from '../../core/errors.ts';
import { redact } from '../../core/secrets.ts';
import { DATA } from './pod-template.ts';
import type { Survey } from './survey.ts';

/** A file's identity is its path, and that of a SQLite table ends in one. */
const LOCAL = /^(?:table .*? of |a statement on )?(\/.*)$/s;

/** Files for these wait on the disk until they are complete. */
const STAGED = /^(?:s3|sftp):\/\//;

/** The store would count rows as written that went with the pod's own disk. */
export function refuseVanishingOutput({ jobs, variables, standIns }: Survey, hasVolume: boolean): void {
  // What a variable says here, the Secret may say otherwise.
  const unknown = [...standIns, ...[...variables.keys()].map((name) => env(name, ''))]
    .map((value) => value.replace(/^(?:sqlite:)?(?:\.\/)?/, ''))
    .filter((value) => /[/.$<]/.test(value));
  const lasting = hasVolume ? [`${DATA}/`, process.cwd() + sep] : [];
  const sinks = jobs.flatMap(({ flows }) => flows.flatMap(({ lanes }) => lanes.flatMap((it) => it.destination ?? [])));
  for (const { identity } of sinks) {
    if (!hasVolume && STAGED.test(identity))
      throw new RefusedError(
        `rows for ${redact(identity)} wait on the disk, and would vanish with the pod. Give it a volume, with --volume`,
      );
    const path = LOCAL.exec(identity)?.[1];
    if (!path || unknown.some((value) => path.includes(value)) || lasting.some((at) => path.startsWith(at))) continue;
    const advice = hasVolume ? `Write it under ${DATA}, or by a relative path` : 'Give it a volume, with --volume';
    throw new RefusedError(`the output ${redact(path)} would vanish with the pod. ${advice}`);
  }
}
