// What the store keeps of a source and a sink. Users' types reach these, so they must need none of the driver's.

/** The broker knows what is left, so a new reader needs only `count`, to number the messages that have no id. */
export interface QueuePosition {
  count: number;
  deliveryTag: number;
}

/** One chunk's messages, as they are committed before they are published. */
export interface Outbox {
  /** With a message's index, the id of one that has none of its own. */
  id: string;
  bodies: (string | Uint8Array)[];
  routingKeys: string | string[];
  ids?: (string | undefined)[];
  headers?: object[];
}
