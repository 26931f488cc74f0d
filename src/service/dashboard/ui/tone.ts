/** What a colour means. `second` only tells a chart's second line from its first. */
export type Tone = 'plain' | 'active' | 'good' | 'warn' | 'bad' | 'second';

export interface Label {
  text: string;
  tone: Tone;
}
