// Controls that keep their value in the address.

/** @import { Query } from "../route.js" */
import { h } from "../dom.js";
import { count } from "../format.js";
import { href, param, refine, route } from "../route.js";
import { icon } from "./icons.js";
import { pager } from "./table.js";

const typingPauseMs = 250;
let typing = 0;

/** @param {Event} event */
const valueOf = (event) => /** @type {HTMLInputElement | HTMLSelectElement} */ (event.target).value;

/**
 * @param {string} name
 * @param {string} label
 */
export function searchBox(name, label) {
  const { page } = route();
  /** @param {string} text */
  const apply = (text) => route().page === page && text !== param(name) && refine({ [name]: text });
  /** @param {Event} event */
  const oninput = (event) => {
    clearTimeout(typing);
    typing = setTimeout(apply, typingPauseMs, valueOf(event));
  };
  /** @param {Event} event */
  const onchange = (event) => {
    clearTimeout(typing);
    apply(valueOf(event));
  };
  return h("input", { key: name, type: "search", "aria-label": label, placeholder: label, spellcheck: "false", maxlength: 1024, value: param(name), oninput, onchange });
}

/**
 * Reports whether any of a row's texts contains what is in the search box "q".
 * @param {(string | undefined)[]} texts
 */
export function matchesSearch(...texts) {
  const wanted = param("q").toLowerCase();
  return texts.some((text) => text?.toLowerCase().includes(wanted));
}

/**
 * @param {string} name
 * @param {string} all The label of choosing nothing.
 * @param {readonly string[]} values
 * @param {Query} [also] What a choice does to other filters.
 */
export function chooser(name, all, values, also = {}) {
  const options = [...new Set(["", ...values, param(name)])];
  return h("select", { key: name, "aria-label": all, value: param(name), onchange: (/** @type {Event} */ event) => refine({ ...also, [name]: valueOf(event) }) },
    options.map((value) => h("option", { key: value, value }, value || all)));
}

/**
 * @param {string} name
 * @param {string} label
 * @param {[value: string, text: string][]} options
 */
export const segments = (name, label, options) =>
  h("div.segments", { key: name, role: "group", "aria-label": label },
    options.map(([value, text]) => h("button", { "aria-pressed": String(param(name) === value), onclick: () => refine({ [name]: value }) }, text)));

/**
 * Shows a filter that a link has set, and removes it when pressed.
 * @param {string} name
 * @param {string} text
 */
export const activeFilter = (name, text) =>
  param(name) && h("button.chip", { key: name, "aria-label": `Remove the filter ${text}`, onclick: () => refine({ [name]: "" }) }, h("span", {}, text), icon("close"));

/**
 * Turns the pages of a listing that the server gives in parts. The browser's back button goes back one.
 * @param {number} shown
 * @param {string} next
 */
export function cursorPager(shown, next, [firstLabel, nextLabel] = ["First", "Next"]) {
  /** @param {string} after */
  const turn = (after) => () => location.assign(href(route().page, { ...route().query, after }));
  return (next || param("after")) && pager(`${count(shown)} loaded`, [firstLabel, !!param("after") && turn("")], [nextLabel, !!next && turn(next)]);
}
