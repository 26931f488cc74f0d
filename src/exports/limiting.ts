export { Limiter, type Permit } from '../throttle/limiter.ts';
export { type LimitOptions, limitOptions } from '../throttle/rate.ts';
export { steadyClock } from '../throttle/steady-clock.ts';
