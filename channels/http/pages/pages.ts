import { type Reader, RefusedError, type Source, type SourceContext } from 'millrace';
import { option, redact, toJson } from 'millrace/kit';
import type { Requester } from '../requester.ts';
import { digestOf } from './digest.ts';
import { Endpoint } from './endpoint.ts';
import { type ListPosition, ListReader } from './list-reader.ts';
import { MergedReader, placing, type Strand } from './merged-reader.ts';
import type { Allowance } from './open-walk.ts';
import { pagesOptions, type Paths, type Settings } from './options.ts';
import { SeenVersions } from './seen-versions.ts';
import { positionFrom, type SyncPosition, SyncReader } from './sync-reader.ts';
import { timeOption } from './time-of.ts';

/** How much of its replies one source may fetch ahead. */
const BYTES_AHEAD = 32 * 2 ** 20;

export function pagesSource(requester: Requester, path: Paths, options: unknown): Source<unknown> {
  const settings = pagesOptions(options, 'pages()');
  const paths = [...new Set([path].flat())];
  if (paths.length === 0 || paths.some((each) => typeof each !== 'string'))
    throw new RefusedError('the first argument of pages() must be a path, or a list of paths');
  const { tenants, incremental } = settings;
  const runStartedAt = Date.now();
  const identity = identityOf(requester, paths, settings);

  async function open(
    client: Requester,
    listPath: string,
    context: SourceContext,
    { position, prefix, ...allowance }: Allowance & { position: unknown; prefix: string },
  ): Promise<Reader<unknown>> {
    const url = client.urlOf(listPath, settings.query, paramsOf(settings, client.tenant));
    const endpoint = new Endpoint(client, url, settings, context);
    if (!incremental) return new ListReader(endpoint, allowance, context.showsKeys, position as ListPosition);
    const seen = new SeenVersions(context.state, prefix);
    await seen.load();
    return new SyncReader({ endpoint, incremental, seen, runStartedAt }, allowance, context, position as SyncPosition);
  }

  async function strandsOf(context: SourceContext): Promise<Strand[]> {
    const listed = typeof tenants === 'function' ? await tenants() : tenants;
    const names = tenants ? [...new Set(option.listOf(option.text)(listed, 'pages(): tenants'))] : [undefined];
    const bytes = BYTES_AHEAD / (names.length * paths.length);
    return names.flatMap((tenant) =>
      paths.map((each): Strand => ({
        name: tenant === undefined ? each : `${each} of ${tenant}`,
        tenant,
        open: (position, prefix, signal) =>
          open(tenant === undefined ? requester : requester.for(tenant), each, context, {
            position,
            prefix,
            signal,
            bytes,
          }),
      })),
    );
  }

  const isMerged = tenants !== undefined || paths.length > 1;

  const seek: Source<unknown>['seek'] = async (context, to, pages) => {
    const position = positionFrom(timeOption(to, 'the time to go back to'));
    if (!isMerged) return { position };
    return { position: pages ?? 0, state: (await strandsOf(context)).map(({ name }) => placing(name, position)) };
  };

  return {
    identity,
    ...(incremental && { seek }),
    async openReader(context, position) {
      if (context.polling && !incremental)
        throw new RefusedError(`poll() needs pages(path, { incremental }) to tell what is new in ${identity}`);
      if (incremental && !context.polling)
        throw new RefusedError(`${identity} is incremental, so it needs poll(). To sync once and exit, pass --drain`);
      if (isMerged) return MergedReader.open(await strandsOf(context), context, position as number);
      return open(requester, paths[0]!, context, { position, prefix: '', signal: context.signal, bytes: BYTES_AHEAD });
    },
  };
}

function paramsOf({ params, tenants }: Settings, tenant: string | undefined): Settings['params'] {
  return tenants ? { tenant, ...params } : params;
}

/** A position means something else under another query, body or rule. Tenants may come and go. */
function identityOf(requester: Requester, paths: string[], settings: Settings): string {
  const { query, body, paginate, tenants } = settings;
  const lists = paths.map((path) => {
    const { pathname, search } = requester.urlOf(path, query, paramsOf(settings, 'TENANT'));
    return redact(pathname + search);
  });
  const posted = body ? ` with the body ${digestOf(redact(toJson(body)))}` : '';
  const paging = `${paginate.kind === 'none' ? 'unpaged' : `paged by ${paginate.kind}`}${tenants ? ', for each tenant' : ''}`;
  return `${lists.join(' and ')}${posted} at ${requester.identity} (${paging})`;
}
