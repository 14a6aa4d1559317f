// The small pieces that pages are made of.

/** @import { Failures } from "../../api" */
/** @import { Child } from "../dom.js" */
import { now } from "../client.js";
import { h } from "../dom.js";
import { moment, none, span } from "../format.js";
import { icon } from "./icons.js";

/** @typedef {"good" | "warn" | "bad" | "info" | "idle"} Tone */

/** @type {[Tone, RegExp][]} By the first word of a state. */
const tones = [
  ["good", /^(running|open|current|leader|processing|idle|ok)\b/],
  ["info", /^(starting|initializing|restarting|deploying|canary)\b/],
  ["warn", /^(drain|held|degraded|stopping|waiting|queued|vacant)/],
  ["bad", /^(down|failed|backoff|killed|unreachable|died|overloaded|tripped|stalled)\b/],
];

/** @param {string} state */
export const toneOf = (state) => tones.find(([, pattern]) => pattern.test(state))?.[0] ?? "idle";

/**
 * @param {string} text
 * @param {Tone} [tone] By default that of the state which the text names.
 */
export const badge = (text, tone = toneOf(text)) => h("span.badge", { class: tone }, text);

/**
 * @param {Tone} tone
 * @param {Child} content
 */
export const toned = (tone, content) => h("span.toned", { class: tone }, content);

/**
 * @param {string} title
 * @param {Child} controls
 * @param {...Child} body
 */
export const card = (title, controls, ...body) =>
  h("section.card", {}, h("header", {}, h("h2", {}, title), h("div.controls", {}, controls)), body);

/** @param {...[label: string, value: string, detail?: Child, link?: string]} figures */
export const tiles = (...figures) =>
  h("div.tiles", {}, figures.map(([label, value, detail, link]) =>
    h(link ? "a.tile" : "div.tile", { href: link }, h("span", {}, label), h("b", {}, value), h("small", {}, detail))));

/**
 * @param {string} title
 * @param {Child} [hint]
 */
export const empty = (title, hint) => h("div.empty", {}, h("b", {}, title), hint && h("p", {}, hint));

/**
 * @param {Tone} tone
 * @param {Child} text
 * @param {Child} [action]
 */
export const notice = (tone, text, action) =>
  h("div.notice", { class: tone }, icon(tone === "good" ? "check" : "warning"), h("p", {}, text), action);

/** @param {Failures} listing */
export const unanswered = ({ failures }) =>
  failures.length > 0 && h("div.stack", {}, failures.map(({ instance, error }) => notice("warn", [h("b", {}, instance), ` is left out: ${error}`])));

/** @param {...[name: string, value: Child]} entries */
export const facts = (...entries) =>
  h("dl.facts", {}, entries.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value || value === 0 ? value : h("span.faint", {}, none))]));

/** @param {string} text */
export const code = (text) => h("code", {}, text);

/** @param {string} text */
export const strong = (text) => h("b", {}, text);

/**
 * Cuts a text of any length to the width of a column. Pointing at it shows it all.
 * @param {string} text
 */
export const clipped = (text) => h("span.clipped", { title: text }, text);

/**
 * A value with a smaller one below it.
 * @param {Child} main
 * @param {Child} detail
 */
export const twoLines = (main, detail) => [h("div", {}, main), h("small", {}, detail)];

/**
 * Output or a stack, whose line ends and tabs are layout.
 * @param {string} text
 */
export const listing = (text) => h("pre", { tabindex: 0 }, text.split("\n").map((line) => h("span", {}, line.replaceAll("\t", "    "))));

/** @param {string} time */
export const timestamp = (time) => h("time", { datetime: time, title: time }, moment(time));

/**
 * A column of how long ago something was, or how long it has left.
 * @template Row
 * @param {string} title
 * @param {(row: Row) => string | undefined} time
 * @returns {import("./table.js").Column<Row>}
 */
export function ageColumn(title, time, direction = 1) {
  /** @param {Row} row */
  const order = (row) => direction * (now() - Date.parse(time(row) ?? "")) || 0;
  return { title, kind: "number", order, cell: (row) => time(row) && h("span", { title: moment(time(row) ?? "") }, span(order(row))) };
}
