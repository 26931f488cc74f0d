import { Signal } from './signal.ts';

/** Services behind one proxy share an origin, so each has a key of its own. */
const KEY = `millrace-token:${location.pathname}`;

export const token = new Signal(sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY) ?? undefined);

/** The token is forgotten with the tab, unless it is `kept`. */
export function setToken(value: string | undefined, { kept = false } = {}): void {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
  if (value !== undefined) (kept ? localStorage : sessionStorage).setItem(KEY, value);
  token.value = value;
}
