import { isSafeNumber, parse } from 'lossless-json';

/** Whether a message can be edited as it reads. A text box would change its line ends if it had a carriage return. */
export function isPlainText(message: unknown): message is string {
  return typeof message === 'string' && !message.includes('\r');
}

export function jsonOf(message: unknown): string {
  return JSON.stringify(message, null, 2) ?? '';
}

/** Refuses JSON that would silently lose something: a repeated name, or digits that a number can't hold. */
export function messageOfJson(text: string): unknown {
  try {
    parse(text, null, (digits) => {
      if (String(Number(digits)) !== digits && !isSafeNumber(digits))
        throw new Error(`the number ${digits} would be rounded. Put it in quotes`);
      return Number(digits);
    });
  } catch (error) {
    const problem = (error as Error).message.replace(
      /at position (\d+)$/,
      (_, position) => `in line ${text.slice(0, Number(position)).split('\n').length}`,
    );
    throw new Error(`This can't be saved as JSON: ${problem}.`, { cause: error });
  }
  return JSON.parse(text);
}
