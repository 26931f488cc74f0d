/** Whatever may be a way to change a value. Strings are searched too, so none can hide one. */
const MAY_CHANGE = [
  /(?<![=!<>])=(?![=>])|<<=|>>=|\+\+|--|\bdelete\b/,
  // A call, or a loop's head: a bracket that follows no operator, or a template. A comment would hide what it follows.
  /[^\s,:?([&|+*/%<>!=-]\s*\(|`|\/[*/]/,
];

/** Whether the function's text shows that it neither assigns nor calls, and so needs no copy of its message. */
export function changesNothing(fn: Function): boolean {
  const text = Function.prototype.toString.call(fn);
  const afterName = text.replace(/^function\b[\w$\s]*/, '');
  return !text.includes('[native code]') && !MAY_CHANGE.some((pattern) => pattern.test(afterName));
}
