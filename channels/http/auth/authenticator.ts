/** What one attempt carries. */
export interface Credentials {
  header?: readonly [name: string, value: string];
  query?: readonly [name: string, value: string];
  /** What must be masked if the provider repeats it. */
  secret: string;
}

/** One tenant's credentials. */
export interface Authenticator {
  /** Called for each attempt, when it has its permit. */
  credentials(): Promise<Credentials>;
  /** The provider has rejected these. Says whether others had replaced them already, may replace them, or can't. */
  rejected(used: Credentials): 'replaced' | 'renewable' | 'final';
  /** True if it keeps its credentials, so that asking early is free and all calls may wait for one refresh. */
  readonly refreshes?: boolean;
  /** True while it has a token that it may not get again, so that it must be kept. */
  readonly isIrreplaceable?: boolean;
}
