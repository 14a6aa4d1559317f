/** @import { SystemEvent } from "../../api" */
import { definePage } from "../page.js";
import { param } from "../route.js";
import { chooser, cursorPager } from "../ui/filters.js";
import { badge, card, timestamp } from "../ui/parts.js";
import { pageRows, table } from "../ui/table.js";

export const eventsPage = definePage({ id: "events", title: "Events", menu: { icon: "bell", key: "e" } },
  (get) => get("events", { kind: param("kind"), limit: pageRows, after: param("after") }),
  ({ events, next }) => card("What happened, the newest first",
    chooser("kind", "All kinds", ["central", "instance", "worker", "program", "queue"]),
    eventTable(events),
    cursorPager(events.length, next, ["Newest", "Older"])));

/** @param {SystemEvent[]} events */
export const eventTable = (events) => table({
  label: "Events", rows: events, key: (e) => e.id, empty: ["No events"],
  columns: [
    { title: "Time", cell: (e) => timestamp(e.time) },
    { title: "Event", cell: (e) => badge(e.event, e.warning ? "warn" : "idle") },
    { title: "Kind", cell: (e) => e.kind },
    { title: "Subject", kind: "wrap", cell: (e) => e.subject },
    { title: "Instance", cell: (e) => e.instance },
  ],
});
