import { expect, test } from 'vitest';
import { cli } from '../support/cli.ts';
import { range } from '../support/flows.ts';
import { folder, query } from '../support/folder.ts';
import { Answer, pagedApi } from '../support/paged-api.ts';

const at = (hour) => new Date(Date.UTC(2026, 0, 1, hour)).toISOString().replace('.000', '');

const post = (n) => ({
  id: 3e9 + n,
  html_url: `/${n}`,
  user: { login: 'ada' },
  body: null,
  created_at: at(0),
  updated_at: at(n),
});

/** GitHub's two lists: their defaults, `since`, the cap on `per_page`, Link, and one spent quota. */
async function github(lists) {
  const quota = { isSpent: true, reset: 0, early: 0 };
  const { url, calls } = await pagedApi((asked, { path, request: { headers } }) => {
    if (headers.authorization !== 'Bearer ghp_test') return new Answer(401, { message: 'Bad credentials' });
    if (headers['x-github-api-version'] !== '2022-11-28' || !headers['user-agent']) return new Answer(400);
    const now = Date.now() / 1000;
    if (now < quota.reset) quota.early++;
    if (quota.isSpent && asked.page === '2') Object.assign(quota, { isSpent: false, reset: Math.ceil(now) + 1 });
    const limits = (remaining, reset) => ({
      'x-ratelimit-limit': 5000,
      'x-ratelimit-remaining': remaining,
      'x-ratelimit-reset': reset,
    });
    if (now < quota.reset) return new Answer(403, { message: 'API rate limit exceeded' }, limits(0, quota.reset));

    const name = /^\/(?:repos\/octo\/cat|repositories\/7)\/(.*)/.exec(path)?.[1] ?? '';
    if (!lists[name]) return new Answer(404, { message: 'Not Found' });
    const { state = 'open', since = '', page = 1, per_page = 30, sort = 'created', direction = 'desc' } = asked;
    if (!/^(?:\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)?$/.test(since)) return new Answer(422);
    const size = Math.min(per_page, 100);
    const found = lists[name]
      .filter((each) => each.updated_at >= since && (!each.state || state === 'all' || each.state === state))
      .toSorted((a, b) => a[`${sort}_at`].localeCompare(b[`${sort}_at`]) * (direction === 'asc' ? 1 : -1));
    const next = `${url}/repositories/7/${name}?${new URLSearchParams({ ...asked, page: +page + 1 }).toString()}`;
    const link = page * size < found.length ? { link: `<${next}>; rel="next"` } : {};
    const body = found.slice((page - 1) * size, page * size);
    return new Answer(200, body, { ...link, ...limits(5000 - calls.length, Math.ceil(now) + 3600) });
  });
  return { url, calls, quota };
}

test('github-issues.ts syncs issues, pull requests and comments, and then only what has changed', async () => {
  const issues = range(250).map((n) => ({
    ...post(n),
    number: n,
    title: `Issue ${n}`,
    state: n % 2 ? 'open' : 'closed',
    labels: [{ name: 'bug' }],
    ...(n % 5 === 0 && { pull_request: {} }),
  }));
  const comments = range(120).map((n) => ({ ...post(n), user: null, issue_url: `/repos/octo/cat/issues/${n + 1}` }));
  const { url, calls, quota } = await github({ issues, 'issues/comments': comments });
  const { path, store } = folder();
  const env = { GITHUB_API_URL: url, GITHUB_TOKEN: 'ghp_test', DATABASE_URL: `sqlite:${path('out.db')}` };
  const args = ['run', 'flows/github-issues.ts', 'repository=octo/cat', '--drain', '--json', '--store', store];
  const select = (text) => query(path('out.db'), text);

  expect(await cli(args, { env })).toMatchObject({ code: 0, stdout: expect.stringContaining('"written":370') });
  expect(select('SELECT kind, count(*) FROM github_posts GROUP BY kind')).toEqual([
    ['comment', 120],
    ['issue', 200],
    ['pull_request', 50],
  ]);
  expect(quota).toMatchObject({ isSpent: false, early: 0 });

  Object.assign(issues[2]!, { state: 'closed', updated_at: at(300) });
  Object.assign(comments[1]!, { body: 'edited', updated_at: at(301) });
  calls.length = 0;
  expect(JSON.parse((await cli(args, { env })).stdout)).toMatchObject({ written: 2 });
  expect(calls).toHaveLength(2);
  expect(
    select('SELECT kind, id, state, labels, author, body FROM github_posts WHERE issue_number = 3 ORDER BY kind'),
  ).toEqual([
    ['comment', 3e9 + 2, null, null, null, 'edited'],
    ['issue', 3e9 + 3, 'closed', '["bug"]', 'ada', null],
  ]);
}, 60_000);
