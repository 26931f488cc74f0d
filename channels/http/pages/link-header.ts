/** A target and its parameters. Commas may be inside either. */
const LINK = /<([^>]*)>((?:"(?:[^"\\]|\\.)*"|[^,"])*)/g;
const PARAMETER = /;\s*([^\s=;]+)\s*(?:=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s;]*)))?/g;

/** The target of the link whose relation is `next`, by RFC 8288. One with an `anchor` that is not `page` is another's link. */
export function nextLinkOf(header: string | string[] | undefined, page?: URL): string | undefined {
  for (const [, target, text] of [header ?? []].flat().join(',').matchAll(LINK)) {
    const parameters = [...text!.matchAll(PARAMETER)];
    const valueOf = (wanted: string): string => {
      const found = parameters.find(([, name]) => name!.toLowerCase() === wanted);
      return found?.[2] ?? found?.[3] ?? '';
    };
    const anchor = valueOf('anchor');
    const isOwn = anchor === '' || (page !== undefined && URL.parse(anchor, page.href)?.href === page.href);
    if (isOwn && /(?:^|\s)next(?:\s|$)/i.test(valueOf('rel'))) return target!.trim();
  }
  return undefined;
}
