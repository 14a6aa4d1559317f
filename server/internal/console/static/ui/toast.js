import { byID, h, render } from "../dom.js";
import { icon } from "./icons.js";

const mostShown = 3;
const shownMs = 6000;

/** @type {{id: number, text: string, failed: boolean}[]} */
let toasts = [];
let lastID = 0;

/**
 * Tells how an action ended. A failure stays until it is dismissed.
 * @param {string} text
 */
export function toast(text, failed = false) {
  const id = ++lastID;
  toasts = [...toasts, { id, text, failed }].slice(-mostShown);
  if (!failed) setTimeout(dismiss, shownMs, id);
  draw();
}

/** @param {number} id */
function dismiss(id) {
  toasts = toasts.filter((each) => each.id !== id);
  draw();
}

function draw() {
  render(byID("toasts"), toasts.map(({ id, text, failed }) =>
    h("div.toast", { key: id, class: failed ? "bad" : "good" },
      icon(failed ? "warning" : "check"),
      h("p", {}, text),
      h("button.plain", { "aria-label": "Dismiss", onclick: () => dismiss(id) }, icon("close")))));
}
