const MAX_BYTES = 2 * 1024 * 1024;

/** Takes rows until their values fill a couple of megabytes. */
export function boundedRows<Row extends { value: string }>(rows: Iterable<Row>): Row[] {
  const taken: Row[] = [];
  let bytes = 0;
  for (const row of rows) {
    taken.push(row);
    bytes += row.value.length;
    if (bytes >= MAX_BYTES) break;
  }
  return taken;
}
