/** At most one parameter, which is a name or a pattern of names. */
const ONE_PARAMETER = /^(?:function\b[\w$\s]*)?\((?:[\w$\s]*|\s*\{[\w$\s,:]*\}\s*|\s*\[[\w$\s,]*\]\s*)\)|^[\w$]+\s*=>/;

/** Whether the function's text shows that it can't see a second argument. In doubt it is taken to. */
export function ignoresContext(fn: Function): boolean {
  const text = Function.prototype.toString.call(fn);
  return ONE_PARAMETER.test(text) && !/\barguments\b|\beval\b|\[native code\]/.test(text);
}
