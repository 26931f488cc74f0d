import { setTimeout } from 'node:timers/promises';
import { LEASE_TIME } from '../../src/engine/lease.ts';
import { type Fault, isServer, type Moment } from './cases.ts';
import type { Life } from './life.ts';
import type { Scene } from './scene.ts';

/**
 * Strikes a process that is at work, and says whether the fault was seen to bite. It throws if a process answers as the
 * manual says it won't. Whatever then still runs is killed.
 */
type Strike = (scene: Scene, life: Life, moment: Moment) => Promise<boolean>;

/** The exit codes that a fault may cause. An outage must be waited out. */
export const MAY_END_WITH: Record<Fault, number[]> = { pause: [3], cut: [], 'full-disk': [1], restart: [] };

export const STRIKES: Record<Fault, Strike> = {
  /** It wakes while, or after, another has worked in its place. */
  async pause(scene, life, moment) {
    async function takeOver(): Promise<Life> {
      await setTimeout(LEASE_TIME + 500);
      const rival = scene.launch();
      await rival.reaches({ ...moment, aimsAtRecovery: false });
      return rival;
    }
    // SQLite can't end the transaction of a paused process.
    const mayBeLocked = [scene.case.store, scene.case.sink].includes('sqlite');
    life.signal('SIGSTOP');
    let rival = await takeOver();
    // A renewal that was on its way may have arrived late.
    if (!mayBeLocked && rival.isOver && (await rival.ended) === 3) rival = await takeOver();
    life.signal('SIGCONT');
    const end = await expectEnd(life, [0, ...MAY_END_WITH.pause]);
    await kill(rival, mayBeLocked ? [3] : []);
    return end === 3 && rival.calls.length > 0;
  },

  /** Three times, a request or its reply is lost. Half of them are commits. */
  async cut(scene, life, moment) {
    let cuts = 0;
    for (let dice = moment.dice, round = 0; round < 3; round++, dice >>= 2) {
      scene.decide = (sent) => {
        if (dice & 1 && !/commit/i.test(sent)) return false;
        scene.decide = () => false;
        cuts++;
        return dice & 2 ? 'before' : 'after';
      };
      await life.reaches({ ...moment, calls: 100 });
    }
    scene.decide = () => false;
    return cuts > 0;
  },

  /** The command is also repeated while the disk is still full. */
  async 'full-disk'(scene, life, moment) {
    const spare = moment.dice % 3 === 0 ? 0 : moment.dice % 65_536;
    scene.disk!.fill(spare);
    const complains = ({ stdout }: Life): boolean => /disk|space/i.test(stdout);
    try {
      await life.reaches({ ...moment, calls: 600 });
      await kill(life, MAY_END_WITH['full-disk']);
      // A process that closes its databases gives the room of their logs back.
      scene.disk!.fill(spare);
      const again = scene.launch();
      await again.reaches(moment);
      await kill(again, MAY_END_WITH['full-disk']);
      return complains(life) || complains(again);
    } finally {
      scene.disk!.free();
    }
  },

  async restart(scene, life, moment) {
    const kinds = [scene.case.store, scene.case.sink].filter(isServer);
    await scene.servers.restart(kinds[moment.dice % kinds.length]!);
    await life.reaches(moment);
    return life.log.includes('waiting out an outage');
  },
};

/** It may have ended by itself, if that was with success or with one of `codes`. */
export async function kill(life: Life, codes: number[] = []): Promise<void> {
  life.signal('SIGKILL');
  await expectEnd(life, ['SIGKILL', 0, ...codes]);
}

export async function expectEnd(life: Life, allowed: (number | string)[]): Promise<number | string> {
  const end = await life.ended;
  // An uncaught error exits 1 too, but with no summary.
  if (allowed.includes(end) && (end === 'SIGKILL' || life.stdout.includes('"status"'))) return end;
  const how = end === 'SIGALRM' ? 'hung' : `ended with ${end}`;
  throw new Error(`a process ${how}: ${life.log.trim().split('\n').slice(-12).join('\n').slice(-1500)}`);
}
