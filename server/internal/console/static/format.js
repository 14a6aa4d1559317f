// Turns values into the text that people read.

// Controls, separators and direction marks, which could hide or reorder the text around them.
const unprintable = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}\u200b\u2060\ufeff]/gu;
/** @type {Record<string, string>} */
const shortEscapes = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** @param {string} text */
export function printable(text) {
  return text.replace(unprintable, (found) => {
    const hex = found.charCodeAt(0).toString(16);
    return shortEscapes[found] ?? (hex.length <= 2 ? `\\x${hex.padStart(2, "0")}` : `\\u${hex.padStart(4, "0")}`);
  });
}

export const none = "–";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const abridged = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n */
export const compact = (n) => abridged.format(n < 1 ? Math.round(n * 100) / 100 : n);

/**
 * @param {number} n
 * @param {string} noun
 */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;

/** @param {number} fraction */
export const percent = (fraction) => `${(100 * fraction).toFixed(1)}%`;

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${threeDigits.format(n / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} us */
export function micros(us) {
  if (us === 0) return "0";
  if (us < 999.5) return `${threeDigits.format(Math.round(us * 10) / 10)} µs`;
  if (us < 999.5e3) return `${threeDigits.format(us / 1e3)} ms`;
  return us < 60e6 ? `${threeDigits.format(us / 1e6)} s` : span(us / 1e3);
}

/**
 * Gives the two largest units of a time, as in "3h 20m".
 * @param {number} ms
 */
export function span(ms) {
  const s = Math.max(0, Math.floor(ms / 1000));
  const [days, hours, minutes] = [Math.floor(s / 86400), Math.floor(s / 3600) % 24, Math.floor(s / 60) % 60];
  if (days) return `${days}d ${hours}h`;
  if (hours) return `${hours}h ${minutes}m`;
  return minutes ? `${minutes}m ${s % 60}s` : `${s}s`;
}

/** @param {number} n */
const twoDigits = (n) => String(n).padStart(2, "0");

/** @param {number | string} time */
export function clock(time) {
  const at = new Date(time);
  return [at.getHours(), at.getMinutes(), at.getSeconds()].map(twoDigits).join(":");
}

/**
 * Gives the local time, with the date unless that is today.
 * @param {number | string} time
 */
export function moment(time) {
  const at = new Date(time);
  if (at.toDateString() === new Date().toDateString()) return clock(time);
  return `${at.getFullYear()}-${twoDigits(at.getMonth() + 1)}-${twoDigits(at.getDate())} ${clock(time)}`;
}

/**
 * Makes a sentence of a message from the server.
 * @param {string} text
 */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");

/**
 * @template T
 * @param {readonly T[]} rows
 * @param {(row: T) => number} value
 */
export const sum = (rows, value) => rows.reduce((total, row) => total + value(row), 0);
