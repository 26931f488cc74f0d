import type { VNode } from 'preact';
import type { Overview } from '../../http/api-types.ts';
import { needsSignIn } from '../data/request.ts';
import { linkTo, route } from '../data/route.ts';
import { useSignal } from '../data/signal.ts';
import { setToken, token } from '../data/token.ts';
import { brief } from '../text/format.ts';
import { SECTIONS } from './sections.ts';
import { Shortcuts } from './shortcuts.tsx';
import { ThemeSwitch } from './theme.tsx';

export function TopBar(props: { overview: Overview | undefined; alarms: number; isLocked: boolean }): VNode {
  const { overview, alarms, isLocked } = props;
  const [section = ''] = useSignal(route).path;
  const hasToken = useSignal(token) !== undefined;
  const letters = overview?.jobs.reduce((sum, { deadLetters }) => sum + deadLetters, 0) ?? 0;
  const signOut = (): void => {
    setToken(undefined);
    needsSignIn.value = true;
  };
  return (
    <header class="top">
      <div>
        <a class="brand" href="#/">
          <img src="icon.svg" width="22" height="22" alt="" />
          Millrace
        </a>
        {!isLocked && (
          <nav aria-label="Sections">
            {SECTIONS.map(({ title, path }) => (
              <a
                key={path}
                href={linkTo([path])}
                aria-current={path === (section === 'jobs' ? '' : section) ? 'page' : undefined}
              >
                {title}
                {path === '' && alarms > 0 && (
                  <span class="badge" data-tone="bad">
                    {alarms}
                  </span>
                )}
                {path === 'dead-letters' && letters > 0 && (
                  <span class="badge" data-tone="warn">
                    {brief(letters)}
                  </span>
                )}
              </a>
            ))}
          </nav>
        )}
        <div class="row tools">
          <Shortcuts />
          <ThemeSwitch />
          {hasToken && !isLocked && (
            <button class="quiet" onClick={signOut}>
              Sign out
            </button>
          )}
        </div>
      </div>
    </header>
  );
}
