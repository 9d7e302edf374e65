// Signing in again without leaving the page, and signing out.

import { address, server } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dropAllDrafts } from "../lib/drafts.js";
import { field } from "./controls.js";
import { confirm } from "./dialog.js";

export function signIn(onSignedIn) {
  async function work({ token }) {
    const response = await fetch(address("./", { token })).catch(() => null);
    if (!response) throw new Error("The server does not answer.");
    if (!response.ok)
      throw new Error("That token is not valid. A printed link works only until its server stops.");
    await onSignedIn();
  }
  return confirm(
    {},
    { title: "Sign in again", action: "Sign in", work },
    h("p.muted", "Paste a token, or the link that the server printed. What you typed is kept."),
    field("Token", "token", { type: "password", required: true }),
  );
}

export function signOut() {
  async function work() {
    await server.ask("inspector/sign-out");
    dropAllDrafts();
    location.replace("./");
  }
  return confirm(
    {},
    { title: "Sign out?", action: "Sign out", work },
    h("p.muted", "This browser forgets your token, and all that you typed but did not send."),
  );
}
