export interface Pod {
  metadata: { name?: string; labels: Record<string, string>; annotations?: Record<string, string> };
  spec: { containers: { args: string[]; env: Variable[] }[] };
}

interface Variable {
  name: string;
  value?: string;
  valueFrom?: { secretKeyRef?: { key: string }; fieldRef?: { fieldPath: string } };
}

/** The arguments and variables that a kubelet would give a pod's container, with `project` in the place of /app. */
export function processOf(
  { metadata, spec }: Pod,
  secret: Record<string, string>,
  project: string,
): { args: string[]; env: Record<string, string> } {
  const container = spec.containers[0]!;
  const env = { ...secret };
  for (const { name, value, valueFrom } of container.env) {
    const [, field, key] =
      /^metadata\.(labels|annotations)\['(.+)'\]$/.exec(valueFrom?.fieldRef?.fieldPath ?? '') ?? [];
    const found = value ?? (key ? metadata[field as 'labels']?.[key] : secret[valueFrom!.secretKeyRef!.key]);
    if (found === undefined) throw new Error(`the pod has no value for ${name}`);
    env[name] = found;
  }
  const expand = (text: string): string =>
    text.replaceAll(/\$\$|\$\(([^)]*)\)/g, (whole, name?: string) => (name === undefined ? '$' : (env[name] ?? whole)));
  return { args: container.args.map((text) => expand(text).replace(/^\/app(?=\/|$)/, project)), env };
}
