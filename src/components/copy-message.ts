import { compileFunction } from 'node:vm';

const MAX_DEPTH = 200;

/** A copy of a message's top level. What is neither a plain object nor an array is shared. */
export function shallowCopy<T>(value: T): T {
  if (typeof value !== 'object' || value === null) return value;
  const prototype: unknown = Object.getPrototypeOf(value);
  // A spread is ten times as slow once it has met a few shapes, but `assign` would take `__proto__` for a setter.
  if (prototype === Object.prototype)
    return Object.hasOwn(value, '__proto__') ? { ...value } : Object.assign({}, value);
  return prototype === Array.prototype ? ((value as unknown[]).slice() as T) : value;
}

/**
 * Gives the function a shallow copy of its first argument. V8 learns shapes for each piece of code, so code of its own
 * meets only this function's, and stays fast. Once `constructor` has shown the shape, the prototype needs no look-up.
 */
export function onShallowCopy<Fn extends (value: never, context: never) => unknown>(fn: Fn): Fn {
  const isPlain =
    "typeof value === 'object' && value?.constructor === Object && Object.getPrototypeOf(value) === Object.prototype";
  const code = `return (value, context) => fn(${isPlain} ? { ...value } : other(value), context)`;
  return compileFunction(code, ['fn', 'other'])(fn, shallowCopy) as Fn;
}

/** A copy of all plain objects and arrays in a message, which keeps its cycles. */
export function deepCopy<T>(value: T, copies?: Map<unknown, unknown>, depth: number = 0): T {
  const copy = depth < MAX_DEPTH ? shallowCopy(value) : value;
  if (copy === value || typeof copy !== 'object') return value;
  copies?.set(value, copy);
  const fields = copy as Record<string | number, unknown>;
  for (const key of Array.isArray(copy) ? copy.keys() : Object.keys(fields)) {
    const child = fields[key];
    if (typeof child !== 'object' || child === null) continue;
    copies ??= new Map([[value, copy]]);
    fields[key] = copies.get(child) ?? deepCopy(child, copies, depth + 1);
  }
  return copy;
}
