/** @import { APIError } from "./client.js" */
import { signedOutBecause } from "./account.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";
import { notice } from "./ui/parts.js";

/**
 * What shows until somebody is known to be signed in.
 * @param {boolean} signedOut
 * @param {APIError | undefined} failure
 */
export function signInScreen(signedOut, failure) {
  if (!signedOut && !failure) return h("p.loading", {}, "Loading…");
  const reason = failure?.message ?? signedOutBecause;
  return h("main.signin.card", {},
    h("img", { src: "logo.svg", alt: "" }),
    h("h1", { tabindex: -1 }, failure ? "Connecting to Weft" : "Sign in to Weft"),
    reason && h("div", { role: "alert" }, notice(failure ? "bad" : "warn", sentence(reason))),
    failure ? h("p", {}, "The console keeps trying.") : [
      h("p", {}, "Run this where the system runs, and open the link that it prints."),
      h("pre", {}, "weft console"),
      h("p.faint", {}, "A link works once, within five minutes."),
    ]);
}
