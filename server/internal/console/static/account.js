// Who is signed in, and what they may do.

/** @import { Identity } from "../api" */
/** @import { Get } from "./client.js" */
import { APIError, post } from "./client.js";
import { sentence } from "./format.js";
import { prefer, preference } from "./preferences.js";
import { toast } from "./ui/toast.js";

/** @type {Identity | undefined} */
export let identity;
/** Why nobody is signed in, if there is more to say than that nobody has tried. */
export let signedOutBecause = "";

let identifiedKey = "";
let link = "";
/** Why the latest link did not work, until that has been shown. */
let linkRefusal = "";
/** @type {Promise<void> | undefined} */
let exchange;

/** Moves the secret of a sign-in link out of the address bar and the history. */
export function takeLink() {
  const secret = /^#link=(.*)/.exec(location.hash)?.[1];
  if (secret === undefined) return;
  link = secret;
  history.replaceState(null, "", "#/");
}

// A link works once, so loads share one exchange, and none of them can abort it.
async function exchangeLink() {
  try {
    prefer("key", (await post("console/signin", { link })).key);
  } catch (error) {
    if (!(error instanceof APIError) || error.passing) throw error;
    signedOutBecause = linkRefusal = error.message;
  } finally {
    exchange = undefined;
  }
  link = "";
}

/**
 * Reports whether somebody is signed in. Tabs share the key, so another may have changed it.
 * @param {Get} get
 */
export async function identify(get) {
  if (link) await (exchange ??= exchangeLink());
  const key = preference("key");
  if (key !== identifiedKey) {
    identity = undefined;
    identifiedKey = key;
  }
  if (key) identity ??= await get("whoami");
  if (identity && linkRefusal) toast(`${sentence(linkRefusal)} You are still signed in as ${identity.token}.`, true);
  linkRefusal = "";
  return identity !== undefined;
}

/** @param {string} reason */
export function forget(reason) {
  if (preference("key") === identifiedKey) prefer("key", "");
  identity = undefined;
  signedOutBecause = linkRefusal || reason;
  linkRefusal = "";
}

/**
 * The server decides; this only spares the operator a refusal.
 * @param {string} scope
 */
export const may = (scope) => identity?.scopes.some((has) => [scope, "admin", scope.replace(/:.*/, ":*")].includes(has)) ?? false;
