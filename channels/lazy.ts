/** Makes the value when it is first asked for, and keeps it. Even a repeated `import()` takes tens of microseconds. */
export function lazy<T>(make: () => T): () => T {
  let made: T | undefined;
  return () => (made ??= make());
}
