import { realpathSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { isAbsolute } from 'node:path';
import { fileURLToPath } from 'node:url';
import { decode, encode, isPlainObject, whyUnstorable } from '../core/codec.ts';
import { RefusedError } from '../core/errors.ts';
import type { FlowPlan } from '../core/plan.ts';
import type { StageAddress, StageWork } from '../core/stage-work.ts';

export const MOVE_THE_JOB =
  'Export the job from a module that does nothing else, and import it or give it to loadJob()';

/** A module's file, and when that had last been changed as the module was imported. */
export type Home = Pick<StageAddress, 'module' | 'modifiedAt'>;

export function homeAt(module: string | undefined): Home | undefined {
  const modifiedAt = module === undefined ? undefined : statSync(module, { throwIfNoEntry: false })?.mtimeMs;
  return modifiedAt === undefined ? undefined : { module: module!, modifiedAt };
}

/** The stages whose functions may run elsewhere, by id. */
export function worksOf({ lanes }: FlowPlan): Map<string, StageWork> {
  const stages = lanes.flatMap((lane) => lane.stages);
  return new Map(
    stages.flatMap(({ id, component }) => ('work' in component ? [[id, component.work as StageWork]] : [])),
  );
}

/** Tells those stages how they are found again. What stands in the way is an error only once they ask. */
export function addressStages(plan: FlowPlan, job: string, home: Home | undefined, params: unknown): FlowPlan {
  for (const [stage, work] of worksOf(plan)) {
    work.address = () => {
      const refusal = (reason: string): RefusedError => new RefusedError(`${stage} can't run on threads: ${reason}`);
      if (!home) throw refusal(`the job '${job}' comes from no file that a thread could import. ${MOVE_THE_JOB}`);
      if (isMainScript(home.module))
        throw refusal(
          `the job '${job}' is defined in the program itself, which each thread would run. ${MOVE_THE_JOB}`,
        );
      const urls = isPlainObject(params) ? Object.keys(params).filter((name) => params[name] instanceof URL) : [];
      const plain = mapFields(params, urls, String);
      const error = whyUnstorable(plain);
      if (error) throw refusal(`threads get the job's parameters as a message, but ${error.message}`);
      return { ...home, job, params: encode(plain), urls, stage };
    };
  }
  return plan;
}

export function paramsAt({ params, urls }: StageAddress): unknown {
  return mapFields(decode(params), urls, (text) => new URL(text as string));
}

/** The file whose top level is calling `fn`, directly or through named functions. */
export function moduleCalling(fn: Function): string | undefined {
  // oxlint-disable-next-line typescript/unbound-method -- It is only put back.
  const { prepareStackTrace } = Error;
  const trace: { stack?: NodeJS.CallSite[] } = {};
  try {
    Error.prepareStackTrace = (_error, sites) => sites;
    Error.captureStackTrace(trace, fn);
    const file = trace.stack?.find((site) => !site.getFunctionName())?.getFileName();
    return file?.startsWith('file:') ? fileURLToPath(file) : file && isAbsolute(file) ? file : undefined;
  } finally {
    Error.prepareStackTrace = prepareStackTrace;
  }
}

function mapFields(value: unknown, names: string[], map: (field: unknown) => unknown): unknown {
  const fields = value as Record<string, unknown>;
  return names.length === 0
    ? value
    : { ...fields, ...Object.fromEntries(names.map((name) => [name, map(fields[name])])) };
}

/** A loader such as jiti's command gets the script as its first argument, and then makes it `argv[1]`. */
function isMainScript(module: string): boolean {
  try {
    return createRequire(module).resolve(process.argv[1]!) === realpathSync(module);
  } catch {
    return false;
  }
}
