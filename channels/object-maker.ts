import { compileFunction } from 'node:vm';

/** By their code, so that a job which runs again and again compiles once. */
const compiled = new Map<string, unknown>();
const MAX_COMPILED = 200;

/**
 * Compiles a function that makes a plain object of its parameters. Each field is a name, and code that may use those and `helpers`.
 *
 * Code that names its fields takes under half the time of setting them in a loop. It is a constructor, because V8 may
 * decide that a literal's objects belong in the old heap, where they pile up. The names come from outside, so they are
 * written by JSON.stringify, and stay text whatever they are.
 */
export function objectMaker<Parameters extends unknown[] = [cells: unknown[]]>(
  fields: readonly (readonly [name: string, code: string])[],
  helpers?: unknown,
  parameters = 'cells',
): (...parameters: Parameters) => Record<string, unknown> {
  const assignments = fields.map(([name, code]) =>
    name === '__proto__'
      ? `Object.defineProperty(this, '__proto__', { value: ${code}, enumerable: true, writable: true, configurable: true });`
      : `this[${JSON.stringify(name)}] = ${code};`,
  );
  const body = `function Row(${parameters}) { ${assignments.join(' ')} } Row.prototype = Object.prototype; return (${parameters}) => new Row(${parameters});`;
  if (!compiled.has(body)) {
    if (compiled.size === MAX_COMPILED) compiled.clear();
    compiled.set(body, compileFunction(body, ['helpers']));
  }
  return (compiled.get(body) as (given: unknown) => ReturnType<typeof objectMaker<Parameters>>)(helpers);
}
