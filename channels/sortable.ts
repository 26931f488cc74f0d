/** A whole number of zero or more as a part of a key, which sorts as the number does. */
export function sortable(number: number): string {
  return String(number).padStart(16, '0');
}
