import { h } from "../dom.js";
import { definePage } from "../page.js";
import { param } from "../route.js";
import { cursorPager, searchBox, segments } from "../ui/filters.js";
import { badge, card, clipped, strong, timestamp, toned } from "../ui/parts.js";
import { pageRows, table } from "../ui/table.js";

const filters = ["action", "who", "target", "failed"];

export const auditPage = definePage({ id: "audit", title: "Audit log", scope: "admin", menu: { icon: "ledger", key: "u" } },
  (get) => get("audit", { ...Object.fromEntries(filters.map((name) => [name, param(name)])), limit: pageRows, after: param("after") }),
  ({ entries, next }) => card("Admin actions",
    [searchBox("action", "Action begins with"), searchBox("who", "Exact token name"), searchBox("target", "Exact target"), segments("failed", "Outcome", [["", "All"], ["true", "Failed"]])],
    table({
      label: "Audit log", rows: entries, key: (e) => e.id, empty: [filters.some(param) ? "No action matches" : "No actions yet"],
      columns: [
        { title: "Time", cell: (e) => timestamp(e.time) },
        { title: "Who", cell: (e) => clipped(e.who) },
        { title: "Action", cell: (e) => strong(e.action) },
        { title: "Target", cell: (e) => e.target && clipped(e.target) },
        { title: "Detail", kind: "wrap", cell: (e) => (e.error ? [e.detail, h("div", {}, toned("bad", e.error))] : e.detail) },
        { title: "Outcome", cell: (e) => badge(e.error ? "failed" : "ok") },
      ],
    }),
    cursorPager(entries.length, next, ["Newest", "Older"])));
