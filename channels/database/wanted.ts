/**
 * Whether these are all text that can't be read as a number. A partition takes `'07'` and `7` for one value, where a database
 * might not, but such text equals only itself.
 */
export function areWords(values: readonly unknown[]): boolean {
  return (
    values.length > 0 && values.every((value) => typeof value === 'string' && /^(?![\d.e+-]*$)[^\0]*$/i.test(value))
  );
}
