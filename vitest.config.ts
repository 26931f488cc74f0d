import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: 'test/support/server-check.ts',
    // `millrace` is the built package, as users get it. `npm test` builds it first.
    server: { deps: { external: [/\/dist\//] } },
    env: { MILLRACE_LOG_LEVEL: 'silent' },
    unstubEnvs: true,
    expect: { poll: { timeout: 20_000 } },
    testTimeout: 60_000,
  },
});
