/** A target and its parameters. Commas may be inside either. */
const LINK = /<([^>]*)>((?:"(?:[^"\\]|\\.)*"|[^,"])*)/g;
const PARAMETER = /;\s*([^\s=;]+)\s*(?:=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s;]*)))?/g;

/** The target of the link whose relation is `next`, by RFC 8288. */
export function nextLinkOf(header: string | string[] | undefined): string | undefined {
  for (const [, target, parameters] of [header ?? []].flat().join(',').matchAll(LINK)) {
    const relation = [...parameters!.matchAll(PARAMETER)].find(([, name]) => name!.toLowerCase() === 'rel');
    if (/(?:^|\s)next(?:\s|$)/i.test(relation?.[2] ?? relation?.[3] ?? '')) return target!.trim();
  }
  return undefined;
}
