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

/** `shallowCopy` for one stage. V8 learns shapes for each piece of code, so this spread meets only that stage's, and stays fast. */
export function ownShallowCopy(): typeof shallowCopy {
  const isPlain = "typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype";
  const create = compileFunction(`return (value) => (${isPlain} ? { ...value } : other(value))`, ['other']);
  return create(shallowCopy) as typeof shallowCopy;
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
