export { type Api, api, type ApiOptions, type RequestOptions } from './api.ts';
export type { Auth } from './auth/auth.ts';
export type { OAuth2Options } from './auth/oauth2.ts';
export type { Secret } from './auth/secret.ts';
export type { CacheOptions } from './cache.ts';
export type { IncrementalOptions, PagesOptions, Paginate } from './pages/options.ts';
export type { JsonReply } from './requester.ts';
export type { HttpBatchOptions, HttpSinkOptions } from './sink.ts';
export { CredentialsError, HttpError } from './status.ts';
