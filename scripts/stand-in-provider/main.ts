// The process that `spawnProvider` starts. It ends with its parent.
import { shifted } from './counts.ts';
import { type ProviderOptions, startProvider } from './server.ts';

const provider = await startProvider(JSON.parse(process.argv[2]!) as ProviderOptions);
process.on('message', (message: number | 'counts') => {
  if (message === 'counts') process.send!(shifted(provider, performance.timeOrigin));
  else provider.setLimit(message);
});
process.on('disconnect', () => process.exit());
process.send!(provider.url);
