/** One request to a webhook. */
export interface Delivery<Body = unknown> {
  /** What a redelivery would repeat, if it has such a thing. */
  id?: string;
  receivedAt: Date;
  /** Those that `headers` names, in lower case. */
  headers: Record<string, string>;
  /** The URL's parameters, if it has any, but for those named like a secret. */
  query?: Record<string, string | string[]>;
  body: Body;
}

/** A batch that has no `Date` in it is plain JSON, which is much quicker to store and read. */
export type StoredDelivery<Body> = Omit<Delivery<Body>, 'receivedAt'> & { receivedAt: number };
