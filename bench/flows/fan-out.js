import { env, job, read } from 'millrace';
import { jsonl } from 'millrace/channels';

const idsTo = (path) => (flow) => flow.transform((order) => order.id).write(jsonl(path));

const FLOWS = {
  chain: (orders, output) => idsTo(output)(orders),
  tap: (orders, output) => idsTo(output)(orders.tap(idsTo(`${output}.1`))),
  multicast: (orders, output) =>
    orders.multicast({ a: idsTo(output), b: idsTo(`${output}.1`), c: idsTo(`${output}.2`) }),
  route: (orders, output) =>
    orders.route((order) => order.id % 3, { 0: idsTo(output), 1: idsTo(`${output}.1`), 2: idsTo(`${output}.2`) }),
};

export default job({ name: 'fan-out', build: () => FLOWS[env('PATTERN')](read(jsonl(env('INPUT'))), env('OUTPUT')) });
