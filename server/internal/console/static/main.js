// Joins the address, the sign-in, the pages and the refresh.

/** @import { Outcome } from "./live.js" */
/** @import { Screen } from "./shell.js" */
import { forget, identify, identity, may, takeLink } from "./account.js";
import { APIError, reader } from "./client.js";
import { byID, render } from "./dom.js";
import { problems, surveyIfDue } from "./health.js";
import { refresh, start } from "./live.js";
import { currentPage } from "./menu.js";
import { followAddress } from "./route.js";
import { shell } from "./shell.js";
import { onKey } from "./shortcuts.js";
import { signInScreen } from "./signin.js";
import { closeDialog } from "./ui/dialog.js";

/** @type {Screen} */
let screen = { page: currentPage() };
let signedOut = false;

/**
 * @param {AbortSignal} signal
 * @param {boolean} routine
 * @returns {Promise<Outcome>}
 */
async function load(signal, routine) {
  const { page } = screen;
  const get = reader(signal);
  try {
    signedOut = !(await identify(get));
    if (!signedOut) {
      const allowed = !page.scope || may(page.scope);
      // Where there is nothing to load, a call still shows whether the sign-in and the server last.
      const content = allowed ? await page.open(get, routine) : void (await get("whoami"));
      if (signal.aborted) return "answered";
      screen = { page, content, forbidden: !allowed, loadedAt: Date.now() };
      surveyIfDue(routine);
    }
  } catch (error) {
    if (signal.aborted) return "unanswered";
    if (!(error instanceof APIError)) reportError(error);
    screen.failure = error instanceof APIError ? error : new APIError(`the console cannot read the answer: ${error}`, 500, false);
    signedOut = screen.failure.status === 401;
    if (!signedOut) return screen.failure.passing ? "unanswered" : "answered";
    forget(screen.failure.message);
  }
  if (!signedOut) return "answered";
  screen = { page };
  closeDialog();
  return "signed out";
}

function draw() {
  const urgent = identity ? problems.filter(({ tone }) => tone === "bad").length : 0;
  document.title = identity ? `${urgent ? `(${urgent}) ` : ""}${screen.page.title} · ${identity.system} · Weft` : "Weft";
  render(byID("app"), identity ? shell(identity, screen) : signInScreen(signedOut, screen.failure));
}

function navigate() {
  takeLink();
  followAddress();
  const moved = currentPage() !== screen.page;
  if (moved) {
    screen = { page: currentPage(), failure: screen.failure?.status === 0 ? screen.failure : undefined };
    closeDialog();
  }
  draw();
  if (moved) {
    scrollTo(0, 0);
    document.querySelector("h1")?.focus();
  }
  refresh();
}

start({ load, draw });
addEventListener("hashchange", navigate);
addEventListener("keydown", onKey);
addEventListener("storage", refresh);
navigate();
