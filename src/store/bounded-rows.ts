const MAX_BYTES = 2 * 1024 * 1024;

/** Takes rows until their values fill a couple of megabytes. A value that is kept elsewhere is larger than that. */
export function boundedRows<Row extends { value?: string }>(rows: Iterable<Row>): Row[] {
  const taken: Row[] = [];
  let bytes = 0;
  for (const row of rows) {
    taken.push(row);
    bytes += row.value?.length ?? MAX_BYTES;
    if (bytes >= MAX_BYTES) break;
  }
  return taken;
}
