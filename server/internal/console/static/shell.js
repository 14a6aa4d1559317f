// What surrounds every page: the menu, the heading, and the state of the connection.

/** @import { Identity } from "../api" */
/** @import { APIError } from "./client.js" */
/** @import { Child } from "./dom.js" */
/** @import { Page } from "./page.js" */
/** @import { IconName } from "./ui/icons.js" */
import { forget, may } from "./account.js";
import { post } from "./client.js";
import { h } from "./dom.js";
import { clock, plural, sentence } from "./format.js";
import { problems } from "./health.js";
import { isPaused, redraw, refresh, togglePause } from "./live.js";
import { menu } from "./menu.js";
import { isDark, toggleTheme } from "./preferences.js";
import { href, route } from "./route.js";
import { showShortcuts } from "./shortcuts.js";
import { perform } from "./ui/dialog.js";
import { icon } from "./ui/icons.js";
import { badge, empty, notice } from "./ui/parts.js";

/**
 * @typedef {object} Screen
 * @property {Page} page
 * @property {() => Child} [content] From the last load that succeeded.
 * @property {number} [loadedAt]
 * @property {boolean} [forbidden]
 * @property {APIError} [failure] Of the last load.
 */

/**
 * @param {Identity} identity
 * @param {Screen} screen
 */
export function shell(identity, screen) {
  const { page, content, failure } = screen;
  const parent = "parent" in page.menu ? page.menu.parent : undefined;
  return h("div.shell", { key: "shell" },
    h("button.skip", { onclick: () => document.querySelector("h1")?.focus() }, "Skip to the content"),
    h("aside", {},
      h("a.brand", { href: href("") }, h("img", { src: "logo.svg", alt: "" }), "Weft", h("span", { title: "The system's ID" }, identity.system)),
      h("nav", { "aria-label": "Pages" }, menu.map(([heading, pages]) => [h("p", {}, heading), pages.map((each) => menuEntry(each, parent ?? page))])),
      h("div.account", {},
        h("p", {}, h("b", { title: identity.token }, identity.token), h("span", {}, `${identity.scopes.length > 1 ? "scopes" : "scope"} ${identity.scopes.join(", ")}`)),
        tool("leave", "Sign out", signOut))),
    h("main", {},
      h("header.top", {},
        parent && h("a.parent", { href: href(parent.id) }, parent.title),
        h("h1", { tabindex: -1 }, page.title),
        !may("admin") && badge(identity.scopes.some((scope) => scope.startsWith("deploy:")) ? "Limited access" : "Read-only", "idle"),
        h("span.connection", { role: "status" }, connection(failure)),
        isPaused() ? tool("play", "Resume updates", togglePause) : tool("pause", "Pause updates", togglePause),
        tool(isDark() ? "sun" : "moon", isDark() ? "Light theme" : "Dark theme", () => { toggleTheme(); redraw(); }),
        tool("keyboard", "Keyboard shortcuts", showShortcuts)),
      failure && h("div.failure", { role: "alert" }, failureNotice(failure, screen)),
      h("div.content", { key: page.id, class: failure && "stale", tabindex: -1, "aria-busy": !screen.loadedAt && !failure && "true" },
        content ? content() : placeholder(screen))));
}

/**
 * @param {Page} page
 * @param {Page} current
 */
function menuEntry(page, current) {
  if (!("icon" in page.menu)) return undefined;
  const own = problems.filter((problem) => problem.page === page.id);
  return h("a", { href: href(page.id), "aria-current": page === current && "page" },
    icon(page.menu.icon), page.title,
    own.length > 0 && h("span.tally", { class: own[0]?.tone, role: "img", "aria-label": plural(own.length, "problem") }, own.length));
}

/**
 * @param {IconName} name
 * @param {string} label
 * @param {() => void} onclick
 */
const tool = (name, label, onclick) => h("button.plain", { "aria-label": label, title: label, onclick }, icon(name));

/** @param {APIError | undefined} failure */
function connection(failure) {
  if (isPaused()) return badge("Paused", "warn");
  if (!failure) return badge("Live", "good");
  return badge(failure.passing ? "Reconnecting" : "Error", "bad");
}

/**
 * @param {APIError} failure
 * @param {Screen} screen
 */
function failureNotice(failure, { page, loadedAt }) {
  const way = "parent" in page.menu ? h("a", { href: href(page.menu.parent.id) }, `Back to ${page.menu.parent.title.toLowerCase()}`)
    : Object.keys(route().query).length > 0 && h("a", { href: href(page.id) }, "Clear the filters");
  return notice("bad",
    [h("b", {}, sentence(failure.message)), loadedAt ? ` What you see is from ${clock(loadedAt)}.` : ""],
    failure.passing ? h("button", { onclick: refresh }, "Try now") : way);
}

/** @param {Screen} screen */
function placeholder({ page, forbidden, failure }) {
  if (forbidden) {
    return h("section.card", {}, empty(`This page needs the scope ${page.scope}`, ["Run ", h("code", {}, "weft console"), " with a token that has it."]));
  }
  return !failure && h("p.loading", {}, "Loading…");
}

const signOut = () => perform(async () => {
  await post("console/signout", {});
  forget("");
  return "You are signed out.";
});
