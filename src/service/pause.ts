import { RefusedError } from '../core/errors.ts';
import type { Store } from '../core/store.ts';
import type { Agendas } from './agenda.ts';
import { agendaBoard } from './board.ts';
import { hasten } from './turns.ts';

/** For a process that is no replica. */
export function changePause({ records }: Store, job: string, isPaused: boolean): Promise<void> {
  return agendaBoard(records).change((agendas) => setPaused(agendas, job, isPaused));
}

/** An edit of the board. */
export function setPaused(agendas: Agendas, job: string, isPaused: boolean): void {
  const agenda = agendas.get(job);
  if (!agenda) throw new RefusedError(`no service on this store has served a job named '${job}'`);
  agenda.isPaused = isPaused || undefined;
  if (!isPaused) agenda.runs.forEach(hasten);
}
