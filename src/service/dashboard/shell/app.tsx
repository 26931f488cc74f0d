import type { VNode } from 'preact';
import { useEffect, useLayoutEffect, useRef } from 'preact/hooks';
import type { Overview } from '../../http/api-types.ts';
import { noteServiceTime } from '../data/clock.ts';
import { lostSince } from '../data/connection.ts';
import { needsSignIn } from '../data/request.ts';
import { route } from '../data/route.ts';
import { useSignal } from '../data/signal.ts';
import { token } from '../data/token.ts';
import { useLive } from '../data/use-live.ts';
import { concernsOf } from '../overview/concerns.ts';
import { pageTitle } from '../ui/heading.tsx';
import { Loaded } from '../ui/loaded.tsx';
import { Toasts } from '../ui/toasts.tsx';
import { Banner } from './banner.tsx';
import { Page } from './page.tsx';
import { SignIn } from './sign-in.tsx';
import { TopBar } from './top-bar.tsx';

export function App(): VNode {
  const { path } = useSignal(route);
  const isLocked = useSignal(needsSignIn) ?? ('needsToken' in document.documentElement.dataset && !token.value);
  // Other pages need it only for the counts in the top bar, and for names.
  const pace = path.length === 0 || path[0] === 'jobs' ? 1500 : 5000;
  const overview = useLive<Overview>(isLocked ? undefined : 'overview', pace);
  const now = overview.data?.service.now;
  useLayoutEffect(() => {
    if (now) noteServiceTime(now);
  }, [now]);

  const main = useRef<HTMLElement>(null);
  const page = JSON.stringify(path);
  const shownPage = useRef(page);
  useLayoutEffect(() => {
    if (shownPage.current === page) return;
    shownPage.current = page;
    main.current!.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [page]);

  const isLost = useSignal(lostSince) !== undefined;
  const alarms = overview.data ? concernsOf(overview.data).filter(({ tone }) => tone === 'bad').length : 0;
  const title = useSignal(pageTitle);
  useEffect(() => {
    document.title = `${isLost ? '(offline) ' : alarms > 0 ? `(${alarms}) ` : ''}${title && `${title} · `}Millrace`;
  }, [isLost, alarms, title]);

  return (
    <>
      <button class="skip unseen" onClick={() => main.current!.focus()}>
        Skip to the content
      </button>
      <TopBar overview={overview.data} alarms={alarms} isLocked={isLocked} />
      <Banner service={overview.data?.service} />
      <main ref={main} tabIndex={-1} class={isLost ? 'stack stale' : 'stack'}>
        {isLocked ? (
          <SignIn />
        ) : (
          // A page doesn't wait for the overview to ask for its own content.
          <Loaded<object> live={overview.error ? overview : { data: {} }}>
            {() => <Page key={page} path={path} overview={overview.data} />}
          </Loaded>
        )}
      </main>
      <Toasts />
    </>
  );
}
