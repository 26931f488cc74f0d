export type { Inbound, InboundRequest, InboundSource, Received } from '../core/inbound.ts';
