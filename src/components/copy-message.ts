import { compileFunction } from 'node:vm';

const MAX_DEPTH = 200;

/** A copy of a message's top level. What is neither a plain object nor an array is shared. */
function shallowCopy<T>(value: T): T {
  if (typeof value !== 'object' || value === null) return value;
  const prototype: unknown = Object.getPrototypeOf(value);
  // A spread is ten times as slow once it has met a few shapes, but `assign` would take `__proto__` for a setter.
  if (prototype === Object.prototype)
    return Object.hasOwn(value, '__proto__') ? { ...value } : Object.assign({}, value);
  return prototype === Array.prototype ? ((value as unknown[]).slice() as T) : value;
}

/** A message with more objects than this may have a cycle. */
const MOST_OBJECTS = 2000;

const COPYING = `
  let left = 0;
  function copy(value) {
    if (typeof value !== 'object' || value === null || --left < 0) return value;
    if (value.constructor === Array && Object.getPrototypeOf(value) === Array.prototype) {
      const items = value.slice();
      for (let at = 0; at < items.length; at++) if (typeof items[at] === 'object') items[at] = copy(items[at]);
      return items;
    }
    if (value.constructor !== Object || Object.getPrototypeOf(value) !== Object.prototype) return deepCopy(value);
    const fields = { ...value };
    for (const key in fields) {
      const child = fields[key];
      if (typeof child === 'object' && child !== null) fields[key] = copy(child);
    }
    return fields;
  }
  return (value, context) => {
    left = ${MOST_OBJECTS};
    const own = copy(value);
    return fn(left < 0 ? deepCopy(value) : own, context);
  };`;

/**
 * Gives the function a deep copy of its first argument. V8 learns shapes for each piece of code, so code of its own
 * meets only this function's, and stays fast. Once `constructor` has shown the shape, the prototype needs no look-up.
 */
export function onCopy<Fn extends (value: never, context: never) => unknown>(fn: Fn): Fn {
  return compileFunction(COPYING, ['fn', 'deepCopy'])(fn, deepCopy) as Fn;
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
