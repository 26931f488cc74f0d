/** `extendedJson` stands for the rare types, such as a timestamp or a regular expression, in MongoDB's own notation. */
export type BsonType = 'objectId' | 'uuid' | 'decimal' | 'extendedJson';

/** A value of a type that only MongoDB has. It is written there with that type, and everywhere else as its text. */
export class BsonValue {
  readonly type: BsonType;
  readonly text: string;

  constructor(type: BsonType, text: string) {
    this.type = type;
    this.text = text;
  }

  toString(): string {
    return this.text;
  }

  toJSON(): string {
    return this.text;
  }
}
