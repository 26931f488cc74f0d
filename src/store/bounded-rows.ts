export const SCAN_BYTES = 2 * 1024 * 1024;

/** Takes rows until their values fill a couple of megabytes. A value that is kept elsewhere is larger than that. */
export function boundedRows<Row>(rows: Iterable<Row>, valueOf: (row: Row) => string | undefined): Row[] {
  const taken: Row[] = [];
  let bytes = 0;
  for (const row of rows) {
    taken.push(row);
    bytes += valueOf(row)?.length ?? SCAN_BYTES;
    if (bytes >= SCAN_BYTES) break;
  }
  return taken;
}
