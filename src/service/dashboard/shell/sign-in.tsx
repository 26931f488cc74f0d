import type { VNode } from 'preact';
import type { Session } from '../../http/api-types.ts';
import { get, needsSignIn } from '../data/request.ts';
import { setToken } from '../data/token.ts';
import { useAction } from '../data/use-action.ts';
import { Heading } from '../ui/heading.tsx';
import { Failure } from '../ui/notice.tsx';

/** What a header can carry. */
const TOKEN = /^[ -~]+$/;

export function SignIn(): VNode {
  const action = useAction();
  const signIn = async (form: FormData): Promise<void> => {
    const bearer = (form.get('token') as string).trim();
    const isRight = TOKEN.test(bearer) && (await get<Session>('session', { bearer })).signedIn;
    if (!isRight) throw new Error('That is not the token of this service.');
    setToken(bearer, { kept: form.has('kept') });
    needsSignIn.value = false;
  };
  return (
    <form
      class="card stack sign-in"
      onSubmit={(event) => {
        event.preventDefault();
        const form = new FormData(event.currentTarget);
        action.run(() => signIn(form));
      }}
    >
      <Heading title="Sign in" about="This service asks for the token that it was started with." />
      <div class="field">
        <label for="token">Token</label>
        <input id="token" name="token" type="password" autocomplete="current-password" required autofocus />
      </div>
      <label class="row">
        <input type="checkbox" name="kept" /> Stay signed in on this device
      </label>
      <Failure error={action.error} />
      <button class="primary" aria-disabled={action.isBusy}>
        Sign in
      </button>
    </form>
  );
}
