import { onTestFinished } from 'vitest';
import { addressesOf, seedCustomers } from '../../scripts/seed-customers.ts';
import { placeAt, startStandInGeocoder } from '../../scripts/stand-in-geocoder.ts';
import { range } from './flows.ts';
import { folder } from './folder.ts';

/** The environment in which flows/geocode.ts has that many customers, and a fast provider. */
export async function geocoding(customers: number) {
  const shop = folder().path('shop.db');
  const provider = await startStandInGeocoder({ perSecond: 5000, longestReply: 2 });
  onTestFinished(() => provider.close());
  seedCustomers(shop, customers);
  return { DATABASE_URL: `sqlite:${shop}`, GEOCODER_URL: provider.url, GEOCODER_RATE: '2000/s' };
}

export const geocoded = (customers: number) =>
  range(customers).map((id) => {
    const [billing_address, shipping_address] = addressesOf(id);
    return {
      original: { id, billing_address, shipping_address },
      parts: [[placeAt(billing_address)], [placeAt(shipping_address)]],
    };
  });
