import { type ChildProcess, spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Moment } from './cases.ts';
import { INPUT } from './model.ts';

/** A process that takes longer hangs. */
const LONGEST_LIFE = 600_000;

/** One that is paused, or waits for a server, would outlast a torture that is interrupted. */
const living = new Set<Life>();
process.on('exit', () => living.forEach((life) => life.signal('SIGKILL')));

/** One process of the command under torture. */
export class Life {
  /** Those of the flow's function, each as its stage, part and id. */
  readonly calls: string[] = [];
  /** Its exit code, or the signal that ended it. */
  readonly ended: Promise<number | string>;
  stdout = '';
  log = '';
  readonly #child: ChildProcess;
  /** `start` when its execution has begun, and `call`. */
  readonly #events = new EventEmitter();

  constructor([program, ...args]: string[], env: NodeJS.ProcessEnv) {
    // SIGALRM is sent for nothing else, so it tells a hang from a kill.
    const child = spawn(program!, args, {
      env,
      stdio: ['ignore', 'pipe', 'pipe', 'pipe'],
      timeout: LONGEST_LIFE,
      killSignal: 'SIGALRM',
    });
    this.#child = child;
    living.add(this);
    child.stdout!.on('data', (data: Buffer) => (this.stdout += data.toString()));
    createInterface(child.stderr!).on('line', (line) => {
      this.log += `${line}\n`;
      if (/"msg":"(starting|resuming)"/.test(line)) this.#events.emit('start');
    });
    createInterface(child.stdio[3] as Readable).on('line', (call) => {
      this.calls.push(call);
      this.#events.emit('call', Number(call.split(' ')[1]));
    });
    this.ended = once(child, 'close').then(([code, signal]) => {
      living.delete(this);
      return (code ?? signal) as number | string;
    });
  }

  get isOver(): boolean {
    return !living.has(this);
  }

  signal(signal: NodeJS.Signals): void {
    this.#child.kill(signal);
  }

  /** Waits for a moment, whose calls count from now. False if the process has ended first. */
  async reaches({ calls, delay, silence, aimsAtRecovery }: Moment): Promise<boolean> {
    const target = this.calls.length + calls;
    let timer: NodeJS.Timeout | undefined;
    const reached = new Promise<void>((resolve) => {
      const expectSilence = (): void => void (timer = setTimeout(resolve, silence));
      if (aimsAtRecovery) this.#events.on('start', expectSilence);
      this.#events.on('call', (id: number) => {
        clearTimeout(timer);
        if (this.calls.length >= target) resolve();
        else if (id > INPUT.length - 110) expectSilence();
      });
    });
    await Promise.race([reached, this.ended]);
    this.#events.removeAllListeners();
    clearTimeout(timer);
    await sleep(delay);
    return !this.isOver;
  }
}
