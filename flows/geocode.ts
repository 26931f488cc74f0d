// Polls for new customers, and looks up their addresses with a provider that speaks Nominatim's search protocol:
//   DATABASE_URL=sqlite:shop.db GEOCODER_URL=http://localhost:8080 millrace run flows/geocode.ts
import { env, job, poll, results } from 'millrace';
import { api, sql } from 'millrace/channels';

export interface Customer {
  id: number;
  billing_address: string | null;
  shipping_address: string | null;
}

export interface Place {
  lat: string;
  lon: string;
  display_name: string;
}

export default job({
  name: 'geocode',
  build: () => {
    const customers = sql(env('DATABASE_URL')).table<Customer>('customers', { incremental: { by: 'id' } });
    const geocoder = api({ baseUrl: env('GEOCODER_URL'), rate: env('GEOCODER_RATE', '50/s') });
    // To use the whole quota, consumers must be able to reach the rate times the provider's time for a reply.
    const max = Number(env('GEOCODER_MAX_CONSUMERS', '32'));

    return poll(customers, { every: '5s', pageSize: 500 })
      .split((customer) => [customer.billing_address, customer.shipping_address].filter((address) => address?.trim()))
      .queue('addresses', { capacity: 10_000, consumers: { min: 1, max, growAbove: 200, shrinkBelow: 20 } })
      .transform((address) => geocoder.get<Place[]>('/search', { query: { q: address, format: 'jsonv2' } }))
      .aggregate()
      .write(results('geocoded', { max: 100_000 }));
  },
});
