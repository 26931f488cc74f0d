import type { Column } from './table.ts';

/**
 * The columns whose default may break one of these CHECK conditions: those that are compared with others, or needed.
 * They are found by name in the text, and one too many costs only time.
 */
export function checkedColumns(conditions: readonly string[], columns: readonly Column[]): Column[] {
  return conditions.flatMap((condition) => {
    const named = columns.filter(({ name }) => mentions(condition.toLowerCase(), name.toLowerCase()));
    return named.length > 1 || /\bNOT\s*NULL\b/i.test(condition) ? named : [];
  });
}

function mentions(text: string, name: string): boolean {
  const escaped = name.replaceAll(/[$()*+.?[\\\]^{|}]/g, '\\$&');
  return text.includes(name) && new RegExp(String.raw`(?<!\w)${escaped}(?!\w)`).test(text);
}
