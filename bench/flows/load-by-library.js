import { runJob } from 'millrace';
import load from './load.js';

await runJob(load);
