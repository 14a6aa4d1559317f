/** @import { Watcher } from "../../api" */
import { h } from "../dom.js";
import { bytes, count, micros, plural, sum } from "../format.js";
import { definePage } from "../page.js";
import { param } from "../route.js";
import { chooser, matchesSearch, searchBox } from "../ui/filters.js";
import { badge, card, code, toned, twoLines, unanswered } from "../ui/parts.js";
import { numberColumn, table, textColumn } from "../ui/table.js";

const loadedAtOnce = 500;

/** @type {Record<string, string>} */
const sources = { ebpf: "eBPF", tcp_info: "TCP_INFO" };

export const connectionsPage = definePage({ id: "connections", title: "Connections", menu: { icon: "arrows", key: "n" } },
  (get) => get("connections", { instance: param("instance"), limit: loadedAtOnce }),
  ({ connections, parts }) => {
    const total = sum(parts, (part) => part.total);
    return [
      unanswered({ failures: parts.flatMap(({ instance, error }) => (error ? [{ instance, error }] : [])) }),
      card(total > connections.length ? `The ${count(connections.length)} slowest of ${plural(total, "connection")}` : `${plural(total, "connection")}, the slowest first`,
        [searchBox("q", "Address or port"), chooser("instance", "Everywhere", parts.map((part) => part.instance))],
        table({
          label: "Connections",
          rows: connections.filter((c) => matchesSearch(c.remote, c.proxy, c.port)),
          key: (c) => `${c.instance} ${c.local} ${c.proxy ?? c.remote}`,
          empty: [connections.length ? "No connection matches" : "No connections"],
          columns: [
            textColumn("Client", (c) => c.remote, (remote, c) => (c.proxy ? twoLines(code(remote), `figures are those of the proxy ${c.proxy}`) : code(remote))),
            textColumn("To", (c) => `${c.instance} ${c.port}`, (_, c) => [c.instance, c.port !== c.instance && h("span.faint", {}, ` ${c.port}`)]),
            textColumn("State", (c) => c.state.replace("_", "-"), (state) => badge(state)),
            numberColumn("Round trip", (c) => (sources[c.source] ? c.rtt_us : undefined), micros),
            numberColumn("Retransmits", (c) => c.retransmits, (n) => (n ? toned("warn", count(n)) : "0")),
            numberColumn("Accept wait", (c) => c.accept_wait_us ?? undefined, micros),
            numberColumn("Kernel wait", (c) => c.kernel_wait_us ?? undefined, micros),
            numberColumn("Unread", (c) => c.unread_bytes || undefined, bytes),
            numberColumn("Received", (c) => c.received_bytes, bytes),
            numberColumn("Sent", (c) => c.sent_bytes, bytes),
          ],
        })),
      card("How they are measured", undefined, sourceTable(parts)),
    ];
  });

/** @param {Watcher[]} parts */
const sourceTable = (parts) => table({
  label: "Sources", rows: parts, key: (part) => part.instance, empty: ["Nothing answered"],
  columns: [
    textColumn("Where", (part) => part.instance),
    numberColumn("Connections", (part) => part.total),
    textColumn("Source", (part) => sources[part.source ?? ""] ?? "", (name, part) => badge(name, part.source === "ebpf" ? "good" : "warn")),
    { title: "What is missing", kind: "wrap", cell: (part) => part.notes?.join(" ") },
  ],
});
