import { readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import { codeOf } from '../core/errors.ts';

/** The process that has a lease. */
export interface Holder {
  host: string;
  pid: number;
  /** On Linux: the boot and the namespace in which the pid has its meaning, and when the process started. */
  space?: string | undefined;
  started?: string | undefined;
}

let self: Holder | undefined;

export function thisProcess(): Holder {
  if (self) return self;
  const space = readProc(
    () => `${readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim()} ${readlinkSync('/proc/self/ns/pid')}`,
  );
  return (self = { host: hostname(), pid: process.pid, space, started: statOf(process.pid)?.started });
}

export function describeProcess({ pid, host }: Holder): string {
  return `process ${pid} on ${host}`;
}

/** Another process on this host. */
export function processOf(pid: number): Holder {
  return { ...thisProcess(), pid, started: statOf(pid)?.started };
}

/** Undefined if this process can't tell. A wrong answer costs only time, because commits are fenced. */
export function isAlive(holder: Holder): boolean | undefined {
  const { host, space, pid, started } = thisProcess();
  if (holder.host !== host || holder.space !== space) return undefined;
  if (holder.pid === pid) return holder.started === started;
  const stat = statOf(holder.pid);
  // A killed process keeps its pid until its parent has noticed, and a pid may have been given to another.
  if (stat) return stat.state !== 'Z' && stat.started === holder.started;
  try {
    return process.kill(holder.pid, 0);
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
}

/** Fields 3 and 22 of proc_pid_stat(5). Field 2, the command, is in brackets and may hold spaces. */
function statOf(pid: number): { state: string | undefined; started: string | undefined } | undefined {
  const stat = readProc(() => readFileSync(`/proc/${pid}/stat`, 'utf8'));
  const fields = stat?.slice(stat.lastIndexOf(')') + 2).split(' ');
  return fields && { state: fields[0], started: fields[19] };
}

function readProc(read: () => string): string | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
