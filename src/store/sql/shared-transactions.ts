interface Waiting<Work, Result> {
  work: Work;
  resolve: (result: Result) => void;
  reject: (error: unknown) => void;
}

/**
 * The first write in a turn of the event loop is made at once. Those that follow it share one transaction at the turn's
 * end, which writes the pages that they have in common once. `transact` must do all of its works or none.
 */
export function sharedTransactions<Work, Result>(
  transact: (works: Work[]) => Result[],
): (work: Work) => Result | Promise<Result> {
  let waiting: Waiting<Work, Result>[] | undefined;

  function settle(group: Waiting<Work, Result>[]): void {
    try {
      for (const [index, result] of transact(group.map(({ work }) => work)).entries()) group[index]!.resolve(result);
    } catch (error) {
      // One that has lost its lease must not take the others with it.
      if (group.length > 1) for (const alone of group) settle([alone]);
      else group[0]!.reject(error);
    }
  }

  function endTurn(): void {
    const group = waiting!;
    waiting = undefined;
    if (group.length > 0) settle(group);
  }

  return (work) => {
    if (waiting) return new Promise((resolve, reject) => waiting!.push({ work, resolve, reject }));
    waiting = [];
    setImmediate(endTurn);
    return transact([work])[0]!;
  };
}
