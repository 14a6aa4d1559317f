import { APIError, optional } from "../client.js";
import { h } from "../dom.js";
import { compact, count, micros, none, percent, plural, sentence, sum } from "../format.js";
import { problems, survey } from "../health.js";
import { definePage } from "../page.js";
import { href } from "../route.js";
import { badge, card, notice, tiles } from "../ui/parts.js";
import { latest, loadTraffic, rateChart, stageChart } from "../ui/stages.js";
import { eventTable } from "./events.js";
import { systemMap } from "./systemmap.js";

const chartedMs = 5 * 60_000;
const problemsShown = 6;
const eventsShown = 6;

export const overviewPage = definePage({ id: "", title: "Overview", menu: { icon: "map", key: "o" } },
  (get) => Promise.all([survey(get), loadTraffic(get), get("stats"), optional(get("events", { limit: eventsShown }))]),
  ([system, traffic, stats, history]) => {
    const { apps, queues, instances } = system;
    const points = latest(traffic.points, chartedMs);
    const last = points.at(-1);
    const latency = last?.requests ? last.total : undefined;
    return [
      problems.length > 0 && h("div.stack.problems", {},
        problems.slice(0, problemsShown).map(({ tone, page, text }) => notice(tone, text, page && h("a", { href: href(page) }, "View"))),
        problems.length > problemsShown && h("p.faint", {}, `And ${count(problems.length - problemsShown)} more.`)),
      tiles(
        ["Requests/s", last ? compact(last.rate) : none, last?.requests ? `${percent((last.errors ?? 0) / last.requests)} errors` : "no traffic", href("traffic")],
        ["99th percentile", latency ? micros(latency.p99_us) : none, latency && `median ${micros(latency.p50_us)}`, href("traffic", { figure: "p99_us" })],
        ["Workers", `${count(sum(apps, (app) => app.serving))} of ${count(sum(apps, (app) => app.wanted))}`, `on ${plural(instances.length, "instance")}`, href("instances")],
        ["Queued", count(sum(queues, (queue) => queue.waiting)), `${count(sum(queues, (queue) => queue.running))} running`, href("queues")],
        ["Locks", count(stats.locks), `${count(stats.waiters)} waiting`, href("locks")]),
      h("div.pair", {},
        card("Rate", undefined, rateChart(points)),
        card("Mean latency by stage", undefined, stageChart(points, "mean_us"))),
      card("System", problems[0] ? badge(plural(problems.length, "problem"), problems[0].tone) : badge("Healthy", "good"), systemMap(system)),
      card("Latest events", h("a", { href: href("events") }, "All events"),
        history instanceof APIError ? h("div.padded", {}, notice("warn", sentence(history.message))) : eventTable(history.events)),
    ];
  });
