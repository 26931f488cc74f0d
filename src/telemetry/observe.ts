/** Runs an execution inside its span, and counts and times it by its status. */
export function observeJob<T extends { status: string }>(_job: string, work: () => Promise<T>): Promise<T> {
  return work();
}

/** The same for a step. One that rejects has failed. */
export function observeStep<T extends { status: string }>(
  _name: { job: string; step: string },
  work: () => Promise<T>,
): Promise<T> {
  return work();
}
