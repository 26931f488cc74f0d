import { realpathSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { isAbsolute } from 'node:path';
import { fileURLToPath } from 'node:url';
import { decode, encode, isPlainObject, whyUnstorable } from '../core/codec.ts';
import { messageOf, RefusedError } from '../core/errors.ts';
import type { ErrorClass } from '../core/packed-error.ts';
import type { FlowPlan } from '../core/plan.ts';
import { keepSecretsIn } from '../core/secrets.ts';
import type { FlowAddress, StageWork } from '../core/stage-work.ts';

export const MOVE_THE_JOB =
  'Export the job from a module that does nothing else, and import it or give it to loadJob()';

/** The module that a job comes from. */
export interface Home extends Pick<FlowAddress, 'module' | 'modifiedAt'> {
  /** What it exports on this thread. It is not run again for that. */
  exported(): Promise<object>;
}

/** Call it as the module is imported, so that a later change to its file can be seen. */
export function homeAt(module: string, exported: Home['exported']): Home | undefined {
  const modifiedAt = modifiedAtOf(module);
  return modifiedAt === undefined ? undefined : { module, modifiedAt, exported };
}

function modifiedAtOf(module: string): number | undefined {
  return statSync(module, { throwIfNoEntry: false })?.mtimeMs;
}

/** The stages whose functions may run elsewhere, by id. */
export function worksOf({ lanes }: FlowPlan): Map<string, StageWork> {
  const stages = lanes.flatMap((lane) => lane.stages);
  return new Map(
    stages.flatMap(({ id, component }) => ('work' in component ? [[id, component.work as StageWork]] : [])),
  );
}

/** The address of one of a job's flows. It throws a `RefusedError` that says why there is none. */
export function addressOf(
  { name, home }: { name: string; home: Home | undefined },
  params: unknown,
  place: string,
): FlowAddress {
  if (!home) throw new RefusedError(`the job '${name}' comes from no file that a thread could import. ${MOVE_THE_JOB}`);
  if (isMainScript(home.module))
    throw new RefusedError(
      `the job '${name}' is defined in the program itself, which each thread would run. ${MOVE_THE_JOB}`,
    );
  const urls = isPlainObject(params) ? Object.keys(params).filter((field) => params[field] instanceof URL) : [];
  const plain = mapFields(params, urls, String);
  const error = whyUnstorable(plain);
  if (error) throw new RefusedError(`threads get the job's parameters as a message, but ${error.message}`);
  return { module: home.module, modifiedAt: home.modifiedAt, job: name, params: encode(plain), urls, place };
}

/** Tells those stages how they are found again. What stands in the way is an error only once they ask. */
export function addressStages(plan: FlowPlan, home: Home | undefined, addressOfFlow: () => FlowAddress): void {
  for (const [stage, work] of worksOf(plan)) {
    work.errorClasses = home && (() => home.exported().then(errorClassesIn, () => []));
    work.address = () => {
      try {
        return { ...addressOfFlow(), stage };
      } catch (error) {
        throw new RefusedError(`${stage} can't run ${work.remote ? 'remotely' : 'on threads'}: ${messageOf(error)}`);
      }
    };
  }
}

export function paramsAt({ params, urls }: Pick<FlowAddress, 'params' | 'urls'>): unknown {
  const decoded = decode(params);
  // A remote worker has not validated them, and has a log of its own.
  if (isPlainObject(decoded)) keepSecretsIn(decoded);
  return mapFields(decoded, urls, (text) => new URL(text as string));
}

/** The module whose top level is calling `fn`, directly or through named functions. */
export function moduleCalling(fn: Function): Home | undefined {
  // oxlint-disable-next-line typescript/unbound-method -- It is only put back.
  const { prepareStackTrace } = Error;
  const trace: { stack?: NodeJS.CallSite[] } = {};
  try {
    Error.prepareStackTrace = (_error, sites) => sites;
    Error.captureStackTrace(trace, fn);
    const file = trace.stack?.find((site) => !site.getFunctionName())?.getFileName();
    if (file?.startsWith('file:')) return homeAt(fileURLToPath(file), () => import(file) as Promise<object>);
    if (!file || !isAbsolute(file)) return undefined;
    return homeAt(file, async () => (createRequire(file).cache[file]?.exports ?? {}) as object);
  } finally {
    Error.prepareStackTrace = prepareStackTrace;
  }
}

function errorClassesIn(exported: object): ErrorClass[] {
  return Object.values(exported).filter((value): value is ErrorClass =>
    Object.prototype.isPrototypeOf.call(Error, value as object),
  );
}

function mapFields(value: unknown, names: string[], map: (field: unknown) => unknown): unknown {
  const fields = value as Record<string, unknown>;
  return names.length === 0
    ? value
    : { ...fields, ...Object.fromEntries(names.map((name) => [name, map(fields[name])])) };
}

/** A loader such as jiti's command gets the script as its first argument, and then makes it `argv[1]`. */
export function isMainScript(module: string): boolean {
  try {
    return createRequire(module).resolve(process.argv[1]!) === realpathSync(module);
  } catch {
    return false;
  }
}
