import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: 'test/support/server-check.ts',
    // `millrace` is the built package, as users get it. `npm test` builds it first.
    server: { deps: { external: [/\/dist\//] } },
    // The lower-case names win, so no test goes through the machine's proxy.
    env: { MILLRACE_LOG_LEVEL: 'silent', http_proxy: '', https_proxy: '', no_proxy: '' },
    unstubEnvs: true,
    expect: { poll: { timeout: 20_000 } },
    testTimeout: 60_000,
  },
});
