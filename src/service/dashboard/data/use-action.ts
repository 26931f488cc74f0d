import { useState } from 'preact/hooks';
import { refresh } from './connection.ts';

export interface Action {
  isBusy: boolean;
  error?: Error;
  /** Does nothing while an earlier call is busy. What is shown is fetched again afterwards. */
  run: (work: () => Promise<void>) => void;
}

export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, 'run'>>({ isBusy: false });
  const run = (work: () => Promise<void>): void => {
    if (state.isBusy) return;
    setState({ isBusy: true });
    void work()
      .then(
        () => setState({ isBusy: false }),
        (error: Error) => setState({ isBusy: false, error }),
      )
      .finally(refresh);
  };
  return { ...state, run };
}
