import type { z } from 'zod';
import type { problemReply } from './schemas/problem.ts';
import type * as common from './schemas/common.ts';
import type * as letters from './schemas/dead-letters.ts';
import type * as executions from './schemas/executions.ts';
import type * as flows from './schemas/flows.ts';
import type * as jobs from './schemas/jobs.ts';
import type * as results from './schemas/results.ts';
import type * as workers from './schemas/workers.ts';

/* The API's replies, as they are on the wire. */

export type ErrorReply = z.input<typeof problemReply>;
export type ErrorReport = z.input<typeof common.errorReport>;

export type Session = z.input<typeof jobs.session>;
export type Overview = z.input<typeof jobs.overview>;
export type Job = z.input<typeof jobs.job>;
export type JobDetail = z.input<typeof jobs.jobDetail>;
export type CheckedJob = z.input<typeof jobs.checkedJob>;
export type Cancelled = z.input<typeof jobs.cancelled>;
export type WorkerList = z.input<typeof workers.workerList>;

export type Launch = z.input<typeof executions.launch>;
export type Execution = z.input<typeof executions.execution>;
export type ExecutionPage = z.input<typeof executions.executionPage>;
export type ExecutionDetail = z.input<typeof executions.executionDetail>;
export type Step = z.input<typeof executions.step>;
export type LogLine = z.input<typeof executions.logLine>;
export type LogPage = z.input<typeof executions.logPage>;
export type LiveView = z.input<typeof executions.liveView>;
export type FlowBrief = z.input<typeof flows.flowBrief>;
export type FlowSample = z.input<typeof flows.flowSample>;
export type FlowView = z.input<typeof flows.flowView>;

export type ResultNames = z.input<typeof results.resultNames>;
export type Result = z.input<typeof results.result>;
export type ResultPage = z.input<typeof results.resultPage>;

export type DeadLetterBrief = z.input<typeof letters.deadLetterBrief>;
export type DeadLetter = z.input<typeof letters.deadLetter>;
export type DeadLetterPage = z.input<typeof letters.deadLetterPage>;
export type DeadLetterGroups = z.input<typeof letters.deadLetterGroups>;
export type Replayed = z.input<typeof letters.replayed>;
export type Discarded = z.input<typeof letters.discarded>;
