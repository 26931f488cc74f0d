/** True in the process that makes a fixture. */
export const isBeforeKill = process.env.BEFORE_KILL === '1';

/** Before the kill, a call for which the condition holds never ends. */
export function stallIf(condition) {
  return isBeforeKill && condition ? new Promise(() => setInterval(() => {}, 1000)) : Promise.resolve();
}
