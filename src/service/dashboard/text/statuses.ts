import type { Execution, Job, Step } from '../../http/api-types.ts';
import type { Label } from '../ui/tone.ts';

export const EXECUTION_STATUSES: Record<Execution['status'], Label> = {
  running: { text: 'Running', tone: 'active' },
  stopping: { text: 'Stopping', tone: 'warn' },
  completed: { text: 'Completed', tone: 'good' },
  drained: { text: 'Drained', tone: 'good' },
  failed: { text: 'Failed', tone: 'bad' },
  interrupted: { text: 'Interrupted', tone: 'warn' },
  stopped: { text: 'Stopped', tone: 'plain' },
  abandoned: { text: 'Abandoned', tone: 'plain' },
  refused: { text: 'Refused', tone: 'bad' },
  'running-elsewhere': { text: 'Taken over', tone: 'plain' },
};

export const STEP_STATUSES: Record<Step['status'], Label> = {
  ...EXECUTION_STATUSES,
  'passed-over': { text: 'Done earlier', tone: 'plain' },
};

export const JOB_STATES: Record<Job['state'], Label> = {
  running: { text: 'Running', tone: 'active' },
  standby: { text: 'Runs elsewhere', tone: 'active' },
  waiting: { text: 'Waiting', tone: 'warn' },
  backoff: { text: 'Will restart', tone: 'bad' },
  paused: { text: 'Paused', tone: 'warn' },
  broken: { text: 'Broken', tone: 'bad' },
  idle: { text: 'Idle', tone: 'plain' },
};

export function isUnderWay({ status }: Execution | Step): boolean {
  return status === 'running' || status === 'stopping';
}

export function triggerOf({ kind, schedule }: Job): string {
  if (schedule) return `Schedule: ${schedule}`;
  return kind === 'polling' ? 'Runs all the time' : 'Runs when launched';
}
