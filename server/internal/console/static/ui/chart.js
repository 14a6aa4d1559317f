// Charts over time. The legend shows the values under the pointer, or at the point chosen with the arrow keys.

import { h } from "../dom.js";
import { clock, none, sum } from "../format.js";
import { redraw } from "../live.js";

/** @typedef {{name: string, hue: string, values: (number | undefined)[]}} Series A value is undefined where nothing was measured. */

/** @type {number | undefined} The time that all charts point at. */
let cursor;

/** @param {number | undefined} time */
function pointAt(time) {
  if (cursor === time) return;
  cursor = time;
  redraw();
}

/**
 * Rounds up to a number whose quarters are round too.
 * @param {number} n
 */
function ceiling(n) {
  const unit = 10 ** Math.floor(Math.log10(n || 1));
  return unit * ([1, 1.2, 1.6, 2, 2.4, 3.2, 4, 6, 8].find((step) => step * unit >= n) ?? 10);
}

const extent = 1000; // of the plot's own coordinates
const shortestMs = 30_000;

/**
 * Splits points into the runs that have a value.
 * @param {Series["values"]} values
 */
function runs(values) {
  /** @type {number[][]} */
  const found = [];
  values.forEach((value, i) => {
    if (value === undefined) return;
    if (values[i - 1] === undefined) found.push([]);
    found.at(-1)?.push(i);
  });
  return found;
}

/**
 * @param {object} options
 * @param {string} options.label
 * @param {number[]} options.times In order.
 * @param {Series[]} options.series
 * @param {(value: number) => string} options.format
 * @param {"lines" | "stacked" | "filled"} options.style
 */
export function chart({ label, times, series, format, style }) {
  const to = times.at(-1) ?? 0;
  const from = Math.min(times[0] ?? 0, to - shortestMs);
  /** @param {number} layer @param {number} i */
  const base = (layer, i) => (style === "stacked" ? sum(series.slice(0, layer), (below) => below.values[i] ?? 0) : 0);
  const tops = series.map(({ values }, layer) => values.map((value, i) => (value ?? 0) + base(layer, i)));
  const highest = ceiling(Math.max(0, ...tops.flat()));
  /** @param {number} i */
  const across = (i) => ((times[i] ?? to) - from) / (to - from);
  /** @param {number} i @param {number} value */
  const point = (i, value) => `${(extent * across(i)).toFixed(1)} ${(extent * (1 - value / highest)).toFixed(1)}`;

  const shapes = series.map(({ hue, values }, layer) => {
    if (layer > 0 && !values.some(Boolean)) return undefined; // it would only colour the axis
    let [line, area] = ["", ""];
    for (const run of runs(values)) {
      const top = `M${run.map((i) => point(i, tops[layer]?.[i] ?? 0)).join("L")}`;
      const outline = `${top}L${run.toReversed().map((i) => point(i, base(layer, i))).join("L")}`;
      area += `${outline}Z`;
      // A lone point has no area, so it is a dot, or in a stack a stroke.
      if (style !== "stacked") line += `${top}h0`;
      else if (run.length === 1) line += outline;
    }
    return h("g", { class: `hue-${hue}` }, style !== "lines" && h("path.area", { d: area }), h("path.line", { d: line }));
  });

  const pointed = cursor === undefined ? -1 : times.indexOf(cursor);
  const shown = pointed < 0 ? times.length - 1 : pointed;
  /** @param {PointerEvent} event */
  const onpointermove = (event) => {
    const box = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
    const time = from + ((event.clientX - box.left) / box.width) * (to - from);
    pointAt(times.reduce((best, each) => (Math.abs(each - time) < Math.abs(best - time) ? each : best), to));
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    const next = { ArrowLeft: Math.max(0, shown - 1), ArrowRight: shown + 1, Home: 0, End: times.length }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    pointAt(times[next]);
  };
  const leave = () => pointAt(undefined);
  const cursorAt = `${100 * across(shown)}%`;

  return h("figure.chart", { class: style, tabindex: 0, "aria-label": `${label}. The arrow keys move through time.`, onkeydown, onblur: leave },
    h("svg.plot", { "aria-hidden": "true", onpointermove, onpointerleave: leave },
      [0, 1, 2, 3, 4].map((quarter) => {
        const y = `${100 - 25 * quarter}%`;
        return [h("line.grid", { x2: "100%", y1: y, y2: y }), h("text.value", { x: -8, y }, format((highest * quarter) / 4))];
      }),
      ["start", "middle", "end"].map((anchor, half) =>
        h("text", { x: `${50 * half}%`, y: "100%", dy: 18, "text-anchor": anchor }, times.length > 0 && clock(from + ((to - from) * half) / 2))),
      h("svg", { viewBox: `0 0 ${extent} ${extent}`, preserveAspectRatio: "none" }, shapes.reverse()),
      pointed >= 0 && [
        h("line.cursor", { x1: cursorAt, x2: cursorAt, y2: "100%" }),
        h("text.pointed", { x: cursorAt, y: -6, "text-anchor": across(shown) > 0.9 ? "end" : "middle" }, clock(cursor ?? to)),
      ]),
    h("figcaption.legend", { "aria-live": pointed >= 0 && "polite" },
      series.map(({ name, hue, values }) => {
        const value = values[shown];
        return h("span", {}, swatch(hue), name, h("b", {}, value === undefined ? none : format(value)));
      }),
      h("time.unseen", {}, pointed >= 0 && clock(cursor ?? to))));
}

/** @param {string} hue */
export const swatch = (hue) => h("i.swatch", { class: `hue-${hue}` });

/**
 * A bar of parts laid end to end. The figures beside it say the same in words.
 * @param {{hue: string, value: number}[]} parts
 * @param {number} whole
 */
export function bar(parts, whole) {
  let x = 0;
  return h("svg.bar", { "aria-hidden": "true" }, parts.map(({ hue, value }) => {
    const width = whole > 0 ? Math.max(0, Math.min(100 - x, (100 * value) / whole)) : 0;
    x += width;
    return h("rect", { class: `hue-${hue}`, x: `${(x - width).toFixed(2)}%`, width: `${width.toFixed(2)}%`, height: "100%" });
  }));
}

/**
 * A figure with a bar that changes colour as it nears its limit.
 * @param {number} used
 * @param {number} limit
 * @param {string} text
 */
export function meter(used, limit, text) {
  const hue = used > 0 && used >= limit ? "bad" : used > 0.8 * limit ? "warn" : "accent";
  return h("span.meter", {}, text, bar([{ hue, value: used }], limit));
}
