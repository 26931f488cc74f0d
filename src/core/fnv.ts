/** FNV-1a over UTF-16 code units. Its low bits are weak, so callers mix them further. Partitions depend on its values. */
export function fnv(text: string): number {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return hash;
}
