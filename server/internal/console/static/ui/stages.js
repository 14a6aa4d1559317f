// The history of traffic, and its charts.

/** @import { Latency, Point } from "../../api" */
/** @import { Get } from "../client.js" */
import { compact, micros, sum } from "../format.js";
import { chart } from "./chart.js";

/** In a request's order. They add up to its time. */
export const stages = [
  { id: "network", name: "Network", means: "On the way, with retransmissions" },
  { id: "kernel_wait", name: "Kernel wait", means: "Arrived, and not yet read by the ICM" },
  { id: "queue", name: "Queue", means: "Waiting for a worker's slot" },
  { id: "ring", name: "Ring", means: "Between the ICM and the worker" },
  { id: "handler", name: "Handler", means: "In the application's code" },
  { id: "write_out", name: "Write-out", means: "Sending the reply" },
];
export const lockWait = { id: "lock_wait", name: "Lock wait", means: "The part of the handler's time spent on locks" };

const keptMs = 15 * 60_000;
/** Points further apart than they cover, by more than this, have a gap between them. */
const slackMs = 1000;

/** @type {{subject: string, points: Point[]}} */
let history = { subject: "", points: [] };

/** @param {Point} point */
const timeOf = (point) => Date.parse(point.time);

/**
 * Asks only for the points that are new.
 * @param {Get} get
 */
export async function loadTraffic(get, app = "", instance = "") {
  const subject = JSON.stringify([app, instance]);
  const known = history.subject === subject ? history.points : [];
  const answer = await get("traffic", { app, instance, after: known.at(-1)?.time });
  history = { subject, points: latest([...known, ...answer.points], keptMs) };
  return { ...answer, points: history.points };
}

/**
 * @param {Point[]} points
 * @param {number} ms
 */
export function latest(points, ms) {
  const last = points.at(-1);
  return last ? points.filter((point) => timeOf(point) >= timeOf(last) - ms) : [];
}

/**
 * The mean of all requests of some points.
 * @param {Point[]} points
 * @param {(point: Point) => Latency | undefined} latency
 */
export const meanOf = (points, latency) =>
  sum(points, (point) => point.requests * (latency(point)?.mean_us ?? 0)) / (sum(points, (point) => point.requests) || 1);

/**
 * Gives the times of some points, and a function for their values, with a break wherever the history has a gap.
 * @param {Point[]} points
 */
function timeline(points) {
  const slots = points.flatMap((point, i) => {
    const [before, began] = [points[i - 1], timeOf(point) - 1000 * point.seconds];
    const own = { time: timeOf(point), point };
    return before && began - timeOf(before) > slackMs ? [{ time: began, point: undefined }, own] : [own];
  });
  return {
    times: slots.map(({ time }) => time),
    /** @param {(point: Point) => number | undefined} value */
    values: (value) => slots.map(({ point }) => point && value(point)),
  };
}

/** @param {Point[]} points */
export function rateChart(points) {
  const { times, values } = timeline(points);
  return chart({
    label: "Requests per second", times, format: compact, style: "filled",
    series: [
      { name: "Requests/s", hue: "accent", values: values((point) => point.rate) },
      { name: "Errors/s", hue: "bad", values: values((point) => (point.errors ?? 0) / point.seconds) },
    ],
  });
}

/**
 * Means add up, so they are stacked. Percentiles do not.
 * @param {Point[]} points
 * @param {keyof Latency} figure
 */
export function stageChart(points, figure) {
  const { times, values } = timeline(points);
  const stacked = figure === "mean_us";
  return chart({
    label: "Latency by stage", times, format: micros, style: stacked ? "stacked" : "lines",
    series: (stacked ? stages : [...stages, lockWait]).map(({ id, name }) => ({ name, hue: id, values: values((point) => point.stages?.[id]?.[figure]) })),
  });
}
