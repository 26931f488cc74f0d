import { env, job, read } from 'millrace';
import { amqp, jsonl } from 'millrace/channels';

export default job({
  name: 'rabbitmq',
  build() {
    const queue = amqp(env('AMQP_URL')).queue(env('QUEUE'));
    return env('ROLE') === 'consume' ? read(queue).write(jsonl(env('OUTPUT'))) : read(jsonl(env('INPUT'))).write(queue);
  },
});
