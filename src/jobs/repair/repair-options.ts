import type { Logger } from 'pino';
import { option } from '../../core/options.ts';
import type { GivenParams } from '../params.ts';
import { paramsOption } from '../run-job.ts';

export interface RepairOptions<Plan> {
  /** Which of the job's instances are meant. */
  params?: GivenParams | undefined;
  /** Told what will be done, before anything is. If it answers false, nothing is. */
  confirm?: (plan: Plan) => boolean | Promise<boolean>;
  log?: Logger;
}

export const repairOptions = { params: paramsOption, confirm: option.optional(option.function), log: option.anything };
