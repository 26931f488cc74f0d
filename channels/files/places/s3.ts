import { unescape } from 'node:querystring';
import { RefusedError } from 'millrace';
import { option, redact } from 'millrace/kit';
import type { PlacedPath } from './location.ts';
import { S3Place } from './s3-place.ts';

export interface S3Options {
  /** Default `AWS_REGION`, or else `us-east-1`. */
  region?: string;
  /** The URL of a compatible server. */
  endpoint?: string;
  /** Without them, the AWS SDK looks in its usual places. */
  credentials?: { accessKeyId: string; secretAccessKey: string; sessionToken?: string };
  /** Whether the bucket goes in the path rather than the host name. Default true with `endpoint`. */
  pathStyle?: boolean;
}

const s3Options = option.object({
  region: option.optional(option.text),
  endpoint: option.optional(
    option.define('an http:// or https:// URL', (value) =>
      /^https?:$/.test(URL.parse(String(value))?.protocol ?? '') ? String(value) : undefined,
    ),
  ),
  credentials: option.optional(
    option.object({
      accessKeyId: option.text,
      secretAccessKey: option.secret,
      sessionToken: option.optional(option.secret),
    }),
  ),
  pathStyle: option.optional(option.boolean),
});

/** An object, a glob or a template in an S3 bucket, such as `s3://bucket/in/*.csv`, for any format. */
export function s3(location: string | URL, options?: S3Options): PlacedPath {
  const [, bucket, path] = /^s3:\/\/([\w.-]+)\/(.*)$/s.exec(String(location)) ?? [];
  if (bucket === undefined || path === undefined)
    throw new RefusedError(
      `the first argument of s3() must be like s3://bucket/key, but it is '${redact(String(location))}'`,
    );
  const { region, endpoint, credentials, pathStyle = endpoint !== undefined } = s3Options(options, 's3()');
  const place = new S3Place(bucket, { region, endpoint, credentials, forcePathStyle: pathStyle });
  return { place, path: location instanceof URL ? unescape(path) : path };
}
