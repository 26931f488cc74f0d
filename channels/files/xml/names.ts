import { simplify } from '../columns/columns.ts';
import { interned, localName, type Name } from './elements.ts';
import { namesIn } from './paths.ts';
import type { XmlKind } from './values.ts';

/** A file with more names than this makes them up as it goes, and they are worked out again. */
const REMEMBERED = 1000;

/** Gives each tag its `Name`. */
export function namer(kinds: readonly XmlKind[], slots: ReadonlyMap<string, number>): (tag: string) => Name {
  const columns = kinds.flatMap((kind) => kind.columns ?? []);
  const paths = columns.flatMap(({ from }) => from ?? []);
  const named = new Set(paths.flatMap(namesIn));
  const outside = new Set(paths.filter(({ up }) => up > 0).flatMap(namesIn));
  const known = new Map<string, Name>();

  function describe(tag: string): Name {
    const local = interned(localName(tag));
    const types = kinds
      .map((kind) => ({ kind, steps: kind.selector.element.map(localName).toReversed() }))
      .filter(({ steps }) => steps[0] === local)
      .map(({ kind, steps }) => ({ kind, parents: steps.slice(1) }))
      .toSorted((a, b) => b.parents.length - a.parents.length);
    const slot = slots.get(simplify(local)) ?? -1;
    return {
      tag,
      local,
      slot,
      isWanted: slot >= 0 || named.has(local),
      isWantedOutside: outside.has(local),
      types,
      next: undefined,
    };
  }

  function forget(): void {
    for (const name of known.values()) name.next = undefined;
    known.clear();
  }

  function lookUp(tag: string): Name {
    let name = known.get(tag);
    if (!name) {
      if (known.size === REMEMBERED) forget();
      name = describe(interned(tag));
      known.set(name.tag, name);
    }
    return name;
  }

  // Names mostly come in the order they did before, and comparing one is cheaper than looking it up.
  let last = describe('');
  return (tag) => (last = last.next?.tag === tag ? last.next : (last.next = lookUp(tag)));
}
