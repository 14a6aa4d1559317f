import { identity } from "./account.js";
import { h } from "./dom.js";
import { redraw, refresh, togglePause } from "./live.js";
import { pages } from "./menu.js";
import { prefer, preference, toggleTheme } from "./preferences.js";
import { href } from "./route.js";
import { inform } from "./ui/dialog.js";

/** @type {[key: string, does: string, run: () => void][]} */
const shortcuts = [
  ["/", "Search", () => /** @type {HTMLInputElement | null} */ (document.querySelector("main input[type=search]"))?.focus()],
  ["j", "Next row", () => step(1)],
  ["k", "Previous row", () => step(-1)],
  ["r", "Refresh now", refresh],
  ["p", "Pause or resume updates", togglePause],
  ["t", "Light or dark", () => { toggleTheme(); redraw(); }],
  ["?", "This list", showShortcuts],
];

const goKey = "g";
let going = false;

/** @param {KeyboardEvent} event */
export function onKey(event) {
  const { key, target } = event;
  if (!identity || event.ctrlKey || event.metaKey || event.altKey || key === "Shift" || !(target instanceof HTMLElement)) return;
  const afterGo = going;
  going = false;
  if (target.closest("dialog[open]")) return;
  if (target.matches("input, select")) {
    if (key === "Escape") {
      event.preventDefault(); // which would empty a search
      target.blur();
    }
    return;
  }
  if (preference("shortcuts") === "off") return;
  const destination = afterGo && pages.find(({ menu }) => "key" in menu && menu.key === key);
  const shortcut = shortcuts.find(([each]) => each === key);
  if (destination) location.assign(href(destination.id));
  else if (key === goKey) going = true;
  else if (shortcut) shortcut[2]();
  else return;
  event.preventDefault();
}

/**
 * Moves the focus to another row, from where Tab reaches that row's actions.
 * @param {1 | -1} by
 */
function step(by) {
  const rows = [...document.querySelectorAll("main tbody tr")];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  /** @type {HTMLElement | undefined} */ (rows[at < 0 ? 0 : at + by])?.focus();
}

export function showShortcuts() {
  /** @param {string[]} keys @param {string} does */
  const entry = (keys, does) => h("li", {}, does, h("span", {}, keys.map((key) => h("kbd", {}, key))));
  /** @param {Event} event */
  const onchange = (event) => prefer("shortcuts", /** @type {HTMLInputElement} */ (event.target).checked ? "" : "off");
  inform("Keyboard shortcuts", [
    h("div.shortcuts", {},
      h("ul", {}, pages.map(({ menu, title }) => "key" in menu && entry([goKey, menu.key], title))),
      h("ul", {},
        shortcuts.map(([key, does]) => entry([key], does)),
        entry(["Tab"], "A row's actions"), entry(["←", "→"], "Move through a chart"), entry(["Esc"], "Leave a field or dialog"))),
    h("label.choice", {}, h("input", { type: "checkbox", checked: preference("shortcuts") !== "off", onchange }), "Use single-key shortcuts"),
  ]);
}
