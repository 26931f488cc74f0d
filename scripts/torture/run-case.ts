import { mkdirSync } from 'node:fs';
import { type Case, type Fault, isTable } from './cases.ts';
import { expectEnd, kill, MAY_END_WITH, STRIKES } from './faults.ts';
import type { Life } from './life.ts';
import { differences, expectedOf, keepsOrder } from './model.ts';
import { readOutcome } from './outputs.ts';
import { Scene } from './scene.ts';
import type { SharedServers } from './servers.ts';

export interface Report {
  case: Case;
  /** Those that left work to be done again. */
  kills: number;
  /** The others, as during a recovery or a publication. */
  idleKills: number;
  /** Those that were seen to bite. */
  faults: Fault[];
  problems: string[];
  lives: Life[];
}

/** Runs the command through the case's faults until it succeeds, and compares what it has left with the model. */
export async function runCase(subject: Case, servers: SharedServers, bundle: string, folder: string): Promise<Report> {
  mkdirSync(folder);
  const expected = expectedOf(subject);
  const names = Object.keys(expected.outputs);
  const scene = new Scene(subject, servers, bundle, folder);
  const faults: Fault[] = [];
  const problems: string[] = [];
  try {
    await scene.setUp(names);
    await torment(scene, faults).catch((error: Error) => problems.push(error.message));
  } finally {
    await scene.close();
  }
  if (problems.length === 0) {
    const found = await servers.whileUp(() => readOutcome(subject.sink, scene.places, names));
    const inOrder = keepsOrder(subject.shape) && !isTable(subject.sink);
    problems.push(
      ...names.flatMap((name) => differences(`output ${name}`, found.outputs[name]!, expected.outputs[name]!, inOrder)),
      ...differences('dead letters', found.deadLetters, expected.deadLetters, false),
    );
  }
  return { case: subject, ...(await countKills(scene.lives)), faults, problems, lives: scene.lives };
}

async function torment(scene: Scene, bitten: Fault[]): Promise<void> {
  let patience = 0;
  for (const { fault, moment: planned } of scene.case.strikes) {
    // On a slow machine every process would die before its first commit, and no kill would reach the job's later parts.
    const [before, last] = scene.lives.slice(-2).map(({ calls }) => calls[0]);
    patience = last !== undefined && last === before ? patience * 2 + 50 : patience * 0.9;
    const moment = { ...planned, delay: planned.delay + Math.min(patience, 3000) };
    const life = scene.launch();
    const isStruck = (await life.reaches(moment)) && fault !== 'kill';
    if (isStruck && (await STRIKES[fault](scene, life, moment))) bitten.push(fault);
    await kill(life, isStruck ? MAY_END_WITH[fault] : []);
    if ((await life.ended) === 0) break;
  }
  // After a success, this one must find nothing to do.
  await expectEnd(scene.launch(), [0]);
}

/** Work was in flight at a kill if a later process has had to repeat one of its calls. */
async function countKills(lives: Life[]): Promise<Pick<Report, 'kills' | 'idleKills'>> {
  const later = new Set<string>();
  const counts = { kills: 0, idleKills: 0 };
  for (const { calls, ended } of lives.toReversed()) {
    if ((await ended) === 'SIGKILL') counts[calls.some((call) => later.has(call)) ? 'kills' : 'idleKills']++;
    for (const call of calls) later.add(call);
  }
  return counts;
}
