// Keeps a table of a repository's issues, pull requests and their comments up to date:
//   GITHUB_TOKEN=… DATABASE_URL=sqlite:github.db millrace run flows/github-issues.ts repository=OWNER/NAME
// With --drain it syncs once and exits. GitHub's lists don't show what has been deleted, so its rows stay.
import { env, job, poll } from 'millrace';
import { api, sql } from 'millrace/channels';
import { z } from 'zod';

interface Post {
  id: number | bigint;
  html_url: string;
  user: { login: string } | null;
  body?: string | null;
  created_at: string;
  updated_at: string;
}

interface Issue extends Post {
  number: number;
  title: string;
  state: string;
  labels: (string | { name?: string })[];
  /** The list of issues has the pull requests too, and only this field tells them apart. */
  pull_request?: object;
}

interface Comment extends Post {
  issue_url: string;
}

function rowOf(repository: string, post: Issue | Comment): Record<string, unknown> {
  const issue = 'number' in post ? post : undefined;
  return {
    // An issue and a comment may have the same id.
    kind: issue ? (issue.pull_request ? 'pull_request' : 'issue') : 'comment',
    id: post.id,
    repository,
    issue_number: 'number' in post ? post.number : Number(post.issue_url.split('/').at(-1)),
    title: issue?.title ?? null,
    state: issue?.state ?? null,
    labels: issue
      ? JSON.stringify(issue.labels.map((label) => (typeof label === 'string' ? label : label.name)))
      : null,
    author: post.user?.login ?? null,
    // PostgreSQL's text can't hold a NUL.
    body: post.body?.replaceAll('\0', '\uFFFD') ?? null,
    url: post.html_url,
    created_at: new Date(post.created_at),
    updated_at: new Date(post.updated_at),
  };
}

export default job({
  name: 'github-issues',
  params: z.object({
    repository: z.string().regex(/^[\w-]+\/[\w.-]+$/, 'must be OWNER/NAME'),
    since: z.string().optional(),
  }),
  build: ({ params: { repository, since } }) => {
    // The hourly quota depends on the token, and is learned from the replies. These are GitHub's secondary limits.
    const github = api({
      baseUrl: env('GITHUB_API_URL', 'https://api.github.com'),
      auth: { bearer: env('GITHUB_TOKEN') },
      headers: { accept: 'application/vnd.github+json', 'x-github-api-version': '2022-11-28' },
      rate: '900/min',
      concurrency: 1,
    });
    const query = 'sort=updated&direction=desc&per_page=100';
    // The repository's own list of comments costs no call for each issue, and shows edits to old comments.
    const posts = github.pages<Issue | Comment>(
      [`/repos/${repository}/issues?state=all&${query}`, `/repos/${repository}/issues/comments?${query}`],
      { paginate: 'link', incremental: { by: 'updated_at', param: 'since', start: since } },
    );

    return poll(posts, { every: '1m' })
      .transform((post) => rowOf(repository, post))
      .write(
        sql(env('DATABASE_URL')).table('github_posts', {
          mode: 'upsert',
          key: ['kind', 'id'],
          newerBy: 'updated_at',
          create: true,
        }),
      );
  },
});
