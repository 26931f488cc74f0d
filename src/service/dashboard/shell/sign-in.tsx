import type { VNode } from 'preact';
import type { Session } from '../../http/api-types.ts';
import { get, needsSignIn } from '../data/request.ts';
import { setToken } from '../data/token.ts';
import { Form } from '../ui/form.tsx';
import { Heading } from '../ui/heading.tsx';

/** What a header can carry. */
const TOKEN = /^[ -~]+$/;

export function SignIn(): VNode {
  const signIn = async (form: FormData): Promise<void> => {
    const bearer = (form.get('token') as string).trim();
    const isRight = TOKEN.test(bearer) && (await get<Session>('session', { bearer })).signedIn;
    if (!isRight) throw new Error('That is not the token of this service.');
    setToken(bearer, { kept: form.has('kept') });
    needsSignIn.value = false;
  };
  return (
    <div class="card stack sign-in">
      <Heading
        title="Sign in"
        about="Give the service's MILLRACE_TOKEN, or if it has none, the text of .millrace/token in its project."
      />
      <Form label="Sign in" submit={signIn}>
        {(failure) => (
          <>
            <div class="field">
              <label for="token">Token</label>
              <input
                id="token"
                name="token"
                type="password"
                autocomplete="current-password"
                aria-invalid={failure !== undefined}
                required
                autofocus
              />
            </div>
            <label class="row">
              <input type="checkbox" name="kept" /> Stay signed in on this device
            </label>
          </>
        )}
      </Form>
    </div>
  );
}
