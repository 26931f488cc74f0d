import type { Check } from 'millrace/testing';
import { describe, test } from 'vitest';

/** Makes a test of each check of a conformance suite. */
export function describeChecks(title: string, checks: Check[]) {
  // oxlint-disable-next-line vitest/valid-title
  describe(title, () => {
    // oxlint-disable-next-line vitest/valid-title, vitest/expect-expect
    for (const { name, run } of checks) test(name, run);
  });
}
