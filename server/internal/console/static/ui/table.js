/** @import { Child } from "../dom.js" */
import { h } from "../dom.js";
import { count, none } from "../format.js";
import { redraw } from "../live.js";
import { empty } from "./parts.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title Empty for a column of actions.
 * @property {(row: Row) => Child} cell
 * @property {(row: Row) => string | number} [order] Makes the column sortable.
 * @property {"number" | "wrap"} [kind] Numbers align right. Free text wraps and takes the spare width.
 */

/** A listing that is loaded whole shows this many rows at a time. */
export const pageRows = 100;

/** @type {Map<string, {by: string, descending: boolean, first: number}>} By the table's label, which is a constant. */
const arrangements = new Map();

const collator = new Intl.Collator("en", { numeric: true });

/**
 * @template Row
 * @param {object} options
 * @param {string} options.label
 * @param {readonly Row[]} options.rows
 * @param {(row: Row) => string | number} options.key
 * @param {(Column<Row> | false)[]} options.columns
 * @param {[title: string, hint?: Child]} options.empty
 */
export function table({ label, rows, key, columns: optional, empty: emptiness }) {
  const columns = optional.filter((column) => column !== false);
  const arrangement = arrangements.get(label) ?? { by: "", descending: false, first: 0 };
  if (arrangement.first >= rows.length) arrangement.first = 0;
  const { by, descending, first } = arrangement;
  /** @param {Partial<typeof arrangement>} change */
  const arrange = (change) => {
    arrangements.set(label, { ...arrangement, first: 0, ...change });
    redraw();
  };

  const order = columns.find((column) => column.title === by)?.order;
  const sorted = order ? rows.toSorted((a, b) => (descending ? -1 : 1) * compare(order(a), order(b))) : rows;
  const end = Math.min(first + pageRows, rows.length);

  const headings = columns.map(({ title, order, kind }) => {
    const sorts = order && title === by;
    const onclick = () => arrange({ by: title, descending: sorts ? !descending : kind === "number" });
    return h("th", { scope: "col", class: kind, "aria-sort": sorts && (descending ? "descending" : "ascending") },
      order ? h("button.sort", { onclick }, title) : title || h("span.unseen", {}, "Actions"));
  });
  const lines = sorted.slice(first, end).map((row) =>
    h("tr", { key: key(row), tabindex: -1 }, columns.map(({ title, cell, kind }) => {
      const content = cell(row);
      if (!title) return h("td.actions", {}, h("div", {}, content));
      return h("td", { class: kind }, content || content === 0 ? content : h("span.faint", {}, none));
    })));

  return [
    h("div.table", { role: "region", "aria-label": label, tabindex: -1 },
      rows.length ? h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, lines)) : empty(...emptiness)),
    rows.length > pageRows && pager(`${count(first + 1)} to ${count(end)} of ${count(rows.length)}`,
      ["Previous", first > 0 && (() => arrange({ first: first - pageRows }))],
      ["Next", end < rows.length && (() => arrange({ first: end }))]),
  ];
}

/**
 * @param {string | number} a
 * @param {string | number} b
 */
const compare = (a, b) => (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(String(a), String(b)));

/**
 * @param {string} summary
 * @param {...[label: string, turn: (() => void) | false]} turns
 */
export const pager = (summary, ...turns) =>
  h("footer.pager", {}, h("span", {}, summary),
    turns.map(([label, turn]) => h("button", { "aria-disabled": !turn && "true", onclick: turn || undefined }, label)));

/**
 * A sortable column of text.
 * @template Row
 * @param {string} title
 * @param {(row: Row) => string} value
 * @param {(text: string, row: Row) => Child} [show]
 * @returns {Column<Row>}
 */
export const textColumn = (title, value, show = (text) => text) =>
  ({ title, order: value, cell: (row) => value(row) && show(value(row), row) });

/**
 * A sortable column of figures, some of which may be unknown.
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number | undefined} value
 * @param {(n: number, row: Row) => Child} [show]
 * @returns {Column<Row>}
 */
export const numberColumn = (title, value, show = count) => ({
  title,
  kind: "number",
  order: (row) => value(row) ?? -1,
  cell(row) {
    const n = value(row);
    return n !== undefined && show(n, row);
  },
});
