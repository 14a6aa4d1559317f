import { h } from "../dom.js";

// Strokes on a grid of 20.
const paths = {
  map: "M7.5 2.5h5v4h-5zM2 13.5h5v4H2zM13 13.5h5v4h-5zM10 6.5V10M4.5 13.5V10h11v3.5",
  pulse: "M2 10.5h3.5L8 4l4 12 2.5-5.5H18",
  server: "M3 3.5h14v5.5H3zM3 11h14v5.5H3zM6 6.25h.5M6 13.75h.5",
  box: "M10 2.5l7 3.5v8l-7 3.5L3 14V6zM3 6l7 3.5L17 6M10 9.5v8",
  lock: "M4.5 9h11v8h-11zM7 9V6a3 3 0 0 1 6 0v3M10 12v2",
  queue: "M3 5v10M7 5v10M11 10h7M15 7l3 3-3 3",
  cycle: "M16.5 8.5a6.7 6.7 0 0 0-12.2-2M4 3v3.8h3.8M3.5 11.5a6.7 6.7 0 0 0 12.2 2M16 17v-3.8h-3.8",
  arrows: "M3 6.5h14M13.5 3L17 6.5 13.5 10M17 13.5H3M6.5 10L3 13.5 6.5 17",
  person: "M10 3a3.2 3.2 0 1 0 0 6.4A3.2 3.2 0 0 0 10 3zM3.5 17c.7-3 3-4.5 6.5-4.5s5.8 1.5 6.5 4.5",
  bolt: "M11 2L4 11.5h5.5L9 18l7-9.5h-5.5z",
  bell: "M3.5 14.5h13L15 12V8A5 5 0 0 0 5 8v4zM8.5 17.5h3",
  ledger: "M4.5 2.5h11v15h-11zM7.5 6.5h5M7.5 10h5M7.5 13.5h2.5",
  sun: "M10 6.8a3.2 3.2 0 1 0 0 6.4 3.2 3.2 0 0 0 0-6.4zM10 2v1.5M10 16.5V18M2 10h1.5M16.5 10H18M4.3 4.3l1.1 1.1M14.6 14.6l1.1 1.1M4.3 15.7l1.1-1.1M14.6 5.4l1.1-1.1",
  moon: "M16.5 12A7 7 0 0 1 8 3.5 7 7 0 1 0 16.5 12z",
  pause: "M7 4.5v11M13 4.5v11",
  play: "M6 4l10 6-10 6z",
  keyboard: "M2 5h16v10H2zM5.5 8.3h.1M8.5 8.3h.1M11.5 8.3h.1M14.5 8.3h.1M6.5 12h7",
  leave: "M8 3.5H3.5v13H8M8 10h9M14 7l3 3-3 3",
  warning: "M10 3l8 13.5H2zM10 8v4M10 14.2v.1",
  check: "M4 10.5l4 4 8-9",
  close: "M5 5l10 10M15 5L5 15",
};

/** @typedef {keyof typeof paths} IconName */

/** @param {IconName} name */
export const icon = (name) => h("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, h("path", { d: paths[name] }));
