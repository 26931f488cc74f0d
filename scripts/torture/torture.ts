import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type Break, copyBundle } from './bundle.ts';
import { caseOf, type Choice } from './cases.ts';
import { type Report, runCase } from './run-case.ts';
import type { SharedServers } from './servers.ts';

export interface Torture {
  seed: number;
  choice: Choice;
  servers: SharedServers;
  /** It goes on until this many have landed, and each fault has bitten. */
  kills: number;
  /** How many cases run at once. */
  parallel: number;
  /** How many of a case's processes are struck, at most. */
  strikes?: number;
  /** Runs only the case with this number. */
  only?: number | undefined;
  /** Breaks the bundle. It then ends at the first case with a problem. */
  edits?: Break['edits'];
  onCase?: (report: Report) => void;
}

/** A case has about ten kills, so this is far more than it takes. */
const mostCases = (kills: number): number => 30 + kills / 3;

export const killsIn = (reports: Report[]): number => reports.reduce((sum, { kills }) => sum + kills, 0);

export const isEnough = (reports: Report[], { kills, choice }: Pick<Torture, 'kills' | 'choice'>): boolean =>
  killsIn(reports) >= kills && choice.faults.every((fault) => reports.some(({ faults }) => faults.includes(fault)));

export async function torture(options: Torture): Promise<Report[]> {
  const { seed, choice, servers, kills, parallel, strikes, only, edits = [], onCase } = options;
  const base = mkdtempSync(join(tmpdir(), 'millrace-torture-'));
  const reports: Report[] = [];
  const isCaught = (): boolean => edits.length > 0 && reports.some(({ problems }) => problems.length > 0);
  let [next, end] = only === undefined ? [0, mostCases(kills)] : [only, only + 1];

  async function runCases(): Promise<void> {
    while (next < end && !isEnough(reports, options) && !isCaught()) {
      const whole = caseOf(seed, next++, choice);
      const subject = { ...whole, strikes: whole.strikes.slice(0, strikes) };
      const folder = join(base, `case-${subject.number}`);
      const report = await runCase(subject, servers, base, folder).catch((error: unknown) => {
        end = 0;
        throw error;
      });
      rmSync(folder, { recursive: true });
      reports.push(report);
      onCase?.(report);
    }
  }

  try {
    copyBundle(base, edits);
    const runs = Array.from({ length: parallel }, runCases);
    await Promise.allSettled(runs);
    await Promise.all(runs);
    return reports;
  } finally {
    rmSync(base, { recursive: true, force: true });
  }
}
