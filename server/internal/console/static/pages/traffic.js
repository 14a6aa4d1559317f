/** @import { Point, SlowRequest } from "../../api" */
/** @import { Get } from "../client.js" */
import { may } from "../account.js";
import { now } from "../client.js";
import { h } from "../dom.js";
import { micros, moment, percent, sum } from "../format.js";
import { definePage } from "../page.js";
import { param } from "../route.js";
import { bar, swatch } from "../ui/chart.js";
import { inform } from "../ui/dialog.js";
import { chooser, matchesSearch, searchBox, segments } from "../ui/filters.js";
import { card, code, empty, facts, timestamp, toned, twoLines, unanswered } from "../ui/parts.js";
import { latest, loadTraffic, lockWait, meanOf, rateChart, stageChart, stages } from "../ui/stages.js";
import { numberColumn, table, textColumn } from "../ui/table.js";

const periodMs = () => 60_000 * ({ 1: 1, 15: 15 }[param("minutes")] ?? 5);

/** @param {Get} get */
function loadSlow(get) {
  const ms = { hour: 3_600_000, all: Infinity }[param("slow")] ?? periodMs();
  return get("slow", { app: param("app"), instance: param("instance"), since: new Date(Math.max(0, now() - ms)).toISOString() });
}

export const trafficPage = definePage({ id: "traffic", title: "Traffic", menu: { icon: "pulse", key: "t" } },
  (get) => Promise.all([loadTraffic(get, param("app"), param("instance")), may("admin") && loadSlow(get)]),
  ([traffic, slow]) => {
    const points = latest(traffic.points, periodMs());
    const figure = param("figure");
    return [
      h("div.controls", {},
        chooser("app", "All applications", traffic.apps, { instance: "" }),
        chooser("instance", "All instances", traffic.instances, { app: "" }),
        segments("minutes", "Period", [["1", "1 min"], ["", "5 min"], ["15", "15 min"]])),
      unanswered(traffic),
      card("Latency by stage", segments("figure", "Figure", [["", "Mean"], ["p50_us", "Median"], ["p99_us", "99th"]]),
        stageChart(points, figure === "p50_us" || figure === "p99_us" ? figure : "mean_us")),
      h("div.pair", {}, card("Rate", undefined, rateChart(points)), card("Where the time goes", undefined, stageTable(points))),
      card("Slowest requests",
        slow && [searchBox("q", "Path, client or request ID"), segments("slow", "Since", [["", "This period"], ["hour", "1 hour"], ["all", "All kept"]])],
        slow ? slowTable(slow.requests) : empty("These need the scope admin", "They show paths and clients' addresses.")),
    ];
  });

/** @param {Point[]} points */
function stageTable(points) {
  const rows = [...stages, lockWait].filter(({ id }) => points.some((point) => point.stages?.[id])).map((stage) => ({
    ...stage,
    mean: meanOf(points, (point) => point.stages?.[stage.id]),
    worst: Math.max(...points.map((point) => point.stages?.[stage.id]?.p99_us ?? 0)),
  }));
  const whole = sum(rows, ({ id, mean }) => (id === lockWait.id ? 0 : mean)) || 1;
  return h("div.dense", {}, table({
    label: "Stages", rows, key: ({ id }) => id, empty: ["No requests in this period"],
    columns: [
      { title: "Stage", cell: ({ id, name, means }) => h("span", { title: means }, swatch(id), name, id === lockWait.id && h("span.faint", {}, " (in handler)")) },
      { title: "Share", kind: "number", cell: ({ id, mean }) => h("span.meter", {}, percent(mean / whole), bar([{ hue: id, value: mean }], whole)) },
      { title: "Mean", kind: "number", cell: ({ mean }) => micros(mean) },
      { title: "Worst 99th", kind: "number", cell: ({ worst }) => micros(worst) },
    ],
  }));
}

/**
 * The stages that were measured, with the wait for locks taken out of the handler's time.
 * @param {SlowRequest} request
 */
function split({ stages_ns: measured, lock_wait_ns: waited }) {
  return stages.flatMap(({ id, name }) => {
    const value = measured[id];
    if (value === undefined) return [];
    if (id !== "handler" || waited <= 0) return [{ hue: id, name, value }];
    return [{ hue: id, name, value: Math.max(0, value - waited) }, { hue: lockWait.id, name: lockWait.name, value: waited }];
  });
}

/** @param {SlowRequest} request */
const longest = (request) => split(request).sort((a, b) => b.value - a.value)[0]?.name ?? "";

/** @param {SlowRequest} request */
const outcome = ({ status, outcome }) => (status ? String(status) : outcome.replaceAll("_", " "));

/** @param {number} ns */
const nanos = (ns) => micros(ns / 1000);

/** @param {SlowRequest[]} requests */
function slowTable(requests) {
  const rows = requests.filter((r) => matchesSearch(r.path, r.client, r.request_id, r.trace_id));
  return table({
    label: "Slowest requests", rows, key: (r) => `${r.id} ${r.at}`,
    empty: requests.length ? ["No slow request matches"] : ["No requests were noted", "The slowest ones are kept here, so that a spike can be explained afterwards."],
    columns: [
      { title: "Ended", order: (r) => Date.parse(r.at), cell: (r) => timestamp(r.at) },
      { ...textColumn("Request", (r) => `${r.method} ${r.path}`, (text, r) => twoLines(code(text), `${r.worker ?? r.app} on ${r.instance}`)), kind: "wrap" },
      textColumn("Status", outcome, (text, r) => (["5xx", "call_failed"].includes(r.outcome) ? toned("bad", text) : text)),
      numberColumn("Total", (r) => r.total_ns, nanos),
      textColumn("Mostly", longest, (name, r) => h("span.meter.split", {}, bar(split(r), r.total_ns), name)),
      { title: "", cell: (r) => h("button", { "aria-label": `Details of ${r.request_id}`, onclick: () => showRequest(r) }, "Details") },
    ],
  });
}

/** @param {SlowRequest} r */
function showRequest(r) {
  let before = 0;
  inform(`A request of ${nanos(r.total_ns)}`, [
    h("ul.waterfall", {}, split(r).map((part) => {
      const offset = { hue: "none", value: before };
      before += part.value;
      return h("li", {}, h("span", {}, part.name), bar([offset, part], r.total_ns), h("b", {}, nanos(part.value)));
    })),
    facts(
      ["Request", code(`${r.method} ${r.host ?? ""}${r.path}`)], ["Status", outcome(r)], ["Ended", moment(r.at)],
      ["Request ID", code(r.request_id)], ["Trace ID", r.trace_id && code(r.trace_id)], ["Client", r.client],
      ["Queue", r.queue], ["Worker", r.worker], ["Instance", r.instance]),
  ]);
}
