/**
 * `{ ...base, ...more }`, for an object that is made often or read often. Node 20 gives a literal that starts with a spread
 * and then adds a field a new hidden class each time, which makes it slow to build, and slows all code that reads it.
 */
export function extend<Base extends object, More extends object>(base: Base, more: More): Extended<Base, More> {
  return Object.assign({}, base, more);
}

type Extended<Base, More> = Partial<Base> extends More ? Base : Omit<Base, keyof More> & More;
