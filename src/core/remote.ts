/** Carries chunks between a stage and the workers that run its function. A channel makes it, and it does no I/O until asked. */
export interface RemoteWorkers {
  /** With no secret in it. */
  readonly identity: string;
  /** A chunk whose worker has been silent for this long is also given to another. */
  readonly resendAfter: number;
  /** The stage's end. A topic names one version of one job. */
  openLine(topic: string, replies: ChunkReplies): Promise<ChunkLine>;
  /** A worker's end. */
  startShift(topic: string, doer: ChunkDoer): Promise<Shift>;
}

interface Connected {
  /** Fires, with the reason, when it is of no more use. What was under way must then be sent again. */
  readonly lost: AbortSignal;
  /** It never rejects. */
  close(): Promise<void>;
}

export interface ChunkLine extends Connected {
  /** If it rejects, the line is lost. */
  send(id: string, chunk: string): Promise<void>;
  /** How many workers there are, and how many chunks none has taken. It throws an `OutageError` if no chunk can pass. */
  look(): Promise<{ workers: number; untaken: number }>;
}

export interface ChunkReplies {
  /** A worker has the chunk. It says so again several times within `resendAfter`. */
  taken(id: string): void;
  done(id: string, reply: string): void;
  /** The worker that had the chunk has gone, and no other will do it. */
  lost(id: string): void;
}

/** Gives the reply to a chunk. The signal fires when no reply can be sent any more. */
export type ChunkDoer = (chunk: string, signal: AbortSignal) => Promise<string>;

export interface Shift extends Connected {
  /** Takes no more chunks, and waits for those that it has. */
  finish(): Promise<void>;
}

export function isRemoteWorkers(value: unknown): value is RemoteWorkers {
  return typeof (value as Partial<RemoteWorkers> | null | undefined)?.startShift === 'function';
}
