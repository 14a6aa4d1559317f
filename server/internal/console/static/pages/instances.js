/** @import { Instance, Process } from "../../api" */
import { post } from "../client.js";
import { h } from "../dom.js";
import { count, moment, percent, plural } from "../format.js";
import { fullName, instanceState } from "../health.js";
import { definePage } from "../page.js";
import { meter } from "../ui/chart.js";
import { actionButton, confirm, inform, perform } from "../ui/dialog.js";
import { matchesSearch, searchBox } from "../ui/filters.js";
import { ageColumn, badge, card, clipped, code, facts, listing, strong, toned, twoLines } from "../ui/parts.js";
import { numberColumn, table, textColumn } from "../ui/table.js";

/** Loads are in thousandths. */
export const fullLoad = 1000;

/** @param {number} load */
const loadMeter = (load) => meter(load, fullLoad, percent(load / fullLoad));

/** @param {Instance} instance */
const runningWorkers = ({ workers }) => workers?.filter(({ state }) => state === "running").length ?? 0;

export const instancesPage = definePage({ id: "instances", title: "Instances", menu: { icon: "server", key: "i" } },
  (get) => Promise.all([get("instances"), get("processes")]),
  ([{ instances }, { processes }]) => [
    card(plural(instances.length, "instance"), undefined, table({
      label: "Instances", rows: instances, key: (i) => i.name, empty: ["No instance has joined", ["Start one with ", code("weft instance"), "."]],
      columns: [
        textColumn("Instance", (i) => i.name, (name, i) => twoLines(strong(name), i.http_address || i.host)),
        textColumn("State", instanceState, (state) => badge(state)),
        { ...textColumn("Applications", (i) => i.applications?.join(", ") ?? ""), kind: "wrap" },
        numberColumn("Workers", runningWorkers),
        numberColumn("Load", (i) => i.load, loadMeter),
        ageColumn("Member for", (i) => i.since),
        { title: "", cell: instanceActions },
      ],
    })),
    card("Processes", searchBox("q", "Name, instance or state"), processTable(processes)),
  ]);

/** @param {Instance} instance */
function instanceActions({ name, state, drained }) {
  const resume = () => perform(() => post(["instances/*/resume", name], {}).then(() => `The instance ${name} takes traffic again`));
  const start = () => perform(() => post(["instances/*/start", name], {}).then(() => `Started ${name}`));
  const drain = () => confirm({
    title: `Drain ${name}?`, verb: "Drain", destructive: true,
    body: h("p", {}, "It refuses new calls and fails its readiness check, so that traffic goes to other instances. It finishes what it has, and stays drained until you resume it."),
    run: () => post(["instances/*/drain", name], {}).then(() => `The instance ${name} is drained and quiet`),
  });
  const restart = () => confirm({
    title: `Restart ${name}?`, verb: "Restart", destructive: true,
    body: h("p", {}, "Its ICM and then each worker are replaced, one at a time. No request is refused."),
    run: () => post(["instances/*/restart", name], {}).then(() => `Restarted ${name}`),
  });
  return [
    drained ? actionButton("Resume", name, resume) : actionButton("Drain", name, drain),
    state === "stopped" ? actionButton("Start", name, start) : actionButton("Restart", name, restart),
  ];
}

/** @param {Process[]} processes */
const processTable = (processes) => table({
  label: "Processes",
  rows: processes.filter((p) => matchesSearch(p.name, p.instance, p.state, p.role, String(p.pid))),
  key: (p) => `${p.instance} ${p.name} ${p.pid}`,
  empty: ["No process matches"],
  columns: [
    textColumn("Process", (p) => p.name, (name, p) => [strong(name), p.problem && h("small", {}, toned("warn", clipped(p.problem)))]),
    textColumn("Instance", (p) => p.instance),
    textColumn("State", (p) => p.state, (state) => badge(state)),
    numberColumn("PID", (p) => p.pid || undefined, String),
    numberColumn("Release", (p) => p.release, (release, p) => (p.canary ? `${release}, canary` : release)),
    ageColumn("Uptime", (p) => p.started),
    numberColumn("Restarts", (p) => p.restarts),
    numberColumn("Requests", (p) => p.counters?.requests),
    numberColumn("Active", (p) => p.counters?.active),
    numberColumn("Load", (p) => p.counters?.requests === undefined ? undefined : p.load, loadMeter),
    {
      title: "",
      cell: (p) => [
        p.last_exit && h("button", { "aria-label": `Last exit of ${fullName(p)}`, onclick: () => showExit(p) }, "Last exit"),
        Object.hasOwn(restartEffects, p.role) && p.state !== "unreachable" && actionButton("Restart", fullName(p), () => restartProcess(p)),
      ],
    },
  ],
});

const replaced = "A successor starts first, and this process then finishes what it has. No request is refused.";

/** @type {Record<string, string>} By role. */
const restartEffects = {
  worker: replaced,
  icm: replaced,
  program: "It exits before its successor starts.",
  central: "They exit before their successor starts. Locks stay held, lock calls wait meanwhile, and the console reconnects.",
};

/** @param {Process} process */
const restartProcess = (process) => confirm({
  title: `Restart ${fullName(process)}?`, verb: "Restart", destructive: true,
  body: h("p", {}, restartEffects[process.role]),
  async run() {
    const { restarted } = await post("processes/restart", { instance: process.instance, name: process.name });
    return `${restarted.length ? "Restarted" : "Restarting"} ${fullName(process)}`;
  },
});

/** @param {Process} process */
function showExit(process) {
  const exit = process.last_exit;
  if (!exit) return;
  inform(`Last exit of ${fullName(process)}`, [
    facts(["Reason", exit.reason], ["At", moment(exit.at)], ["Restarts", count(process.restarts)], ["Stacks", exit.stacks && code(exit.stacks)]),
    exit.stderr?.length ? listing(exit.stderr.join("\n")) : h("p.faint", {}, "It wrote nothing to stderr."),
  ]);
}
