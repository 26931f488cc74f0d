/** How many items of a list, and fields of an object, stand for the rest. */
const SAMPLE = { items: 4, fields: 64 };
const MAX_DEPTH = 6;

/** About how many bytes a value takes as text. It looks at a bounded part of the value, so it is cheap. */
export function approximateSize(value: unknown, depth: number = 0): number {
  if (typeof value === 'string') return value.length;
  if (typeof value !== 'object' || value === null || depth === MAX_DEPTH) return 8;
  if (ArrayBuffer.isView(value)) return value.byteLength;
  const items: unknown[] = Array.isArray(value)
    ? value
    : Object.values(value instanceof Map || value instanceof Set ? [...value] : value);
  const step = Math.ceil(items.length / (Array.isArray(value) ? SAMPLE.items : SAMPLE.fields));
  let size = 8;
  for (let index = 0; index < items.length; index += step)
    size += approximateSize(items[index], depth + 1) * Math.min(step, items.length - index);
  return size;
}
