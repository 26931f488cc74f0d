import { env, job, poll, results } from 'millrace';
import { webhook } from 'millrace/channels';

export default job({
  name: 'webhooks',
  build() {
    const verify = env('SIGNED', '') ? { scheme: 'github', secret: env('WEBHOOK_SECRET') } : undefined;
    return poll(webhook('orders', { verify, capacity: 100_000 }))
      .transform(({ body }) => body.id)
      .write(results('orders', { max: 1_000_000 }));
  },
});
