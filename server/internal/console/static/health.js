// Surveys the system and says what needs an operator's attention.

/** @import { Instance, Process, Queue } from "../api" */
/** @import { Get } from "./client.js" */
import { APIError, now, optional, reader } from "./client.js";
import { count, plural, span, sum } from "./format.js";
import { redraw } from "./live.js";

/** How often the menu's counts are renewed while a page other than the overview shows. */
const surveyEveryMs = 10_000;
/** How long a crash is worth a mention. */
const recentCrashMs = 5 * 60_000;

/** @typedef {{tone: "bad" | "warn", page: string, text: string}} Problem */

/** @type {Problem[]} The worst first. */
export let problems = [];
let surveyedAt = -Infinity;
let surveying = false;

/** @param {Get} get */
export async function survey(get) {
  const answers = await Promise.all([
    get("instances"), get("processes"),
    optional(get("cluster")), optional(get("apps")), optional(get("queues")), optional(get("daemons")),
  ]);
  const [{ instances }, { processes }, cluster, deployed, scheduled, hosted] = answers;
  const system = {
    members: cluster instanceof APIError ? [] : cluster.members,
    apps: deployed instanceof APIError ? [] : deployed.apps,
    queues: scheduled instanceof APIError ? [] : scheduled.queues,
    instances,
    processes,
  };

  /** @type {Problem[]} */
  const found = [];
  /** @param {Problem["tone"]} tone @param {string} page @param {string} text */
  const add = (tone, page, text) => found.some((known) => known.text === text) || found.push({ tone, page, text });
  for (const answer of answers) if (answer instanceof APIError) add("bad", "", `Part of the system cannot be seen: ${answer.message}`);
  for (const { name, reachable } of system.members) if (!reachable) add("bad", "", `The cluster's member ${name} is unreachable`);
  for (const { name, state, serving, wanted } of system.apps) {
    if (state === "down" || state === "degraded") add(state === "down" ? "bad" : "warn", "apps", `${name} is ${state}: ${serving} of ${wanted} workers serve`);
  }
  for (const instance of instances) {
    if (instanceState(instance) !== "running") add("warn", "instances", `${instance.name} is ${instanceState(instance)}`);
  }
  for (const process of processes) {
    const { state, problem, last_exit: exit } = process;
    const name = state === "unreachable" ? process.instance || process.name : fullName(process);
    if (state === "unreachable" || state === "failed") add("bad", "instances", `${name} is ${state}`);
    else if (state === "backoff") add("bad", "instances", `${name} keeps failing${exit ? `: ${exit.reason}` : ""}`);
    else if (problem) add("warn", "instances", `${process.app ? name : process.instance} ${problem}`);
    else if (exit && now() - Date.parse(exit.at) < recentCrashMs) add("warn", "instances", `${name} ended ${span(now() - Date.parse(exit.at))} ago: ${exit.reason}`);
  }
  for (const queue of system.queues) {
    const states = queueStates(queue).filter((state) => state !== "open" && state !== "vacant");
    const waiting = queue.waiting ? `; ${count(queue.waiting)} waiting` : "";
    if (states.length) add(queue.hold ? "warn" : "bad", "queues", `The queue ${queue.name} on ${queue.instance} is ${states.join(" and ")}${waiting}`);
  }
  const daemons = hosted instanceof APIError ? [] : hosted.daemons;
  const [died, parked] = [daemons.filter(({ state }) => state === "died").length, sum(daemons, (daemon) => daemon.parked)];
  if (died) add("bad", "daemons", `${plural(died, "daemon")} died`);
  if (parked) add("warn", "daemons", `Daemons have ${plural(parked, "parked message")}`);
  problems = found.sort((a, b) => a.tone.localeCompare(b.tone));
  surveyedAt = performance.now();
  return system;
}

/**
 * Surveys beside a page's own load, which an instance that does not answer would otherwise hold up.
 * @param {boolean} routine False after an action, whose effect should show soon.
 */
export function surveyIfDue(routine) {
  if (surveying || performance.now() - surveyedAt < (routine ? surveyEveryMs : surveyEveryMs / 10)) return;
  surveying = true;
  // A page's own load reports a lost connection.
  survey(reader()).then(redraw, (error) => error instanceof APIError || reportError(error)).finally(() => (surveying = false));
}

/** @param {Process} process */
export const fullName = ({ name, instance }) => (instance ? `${name} on ${instance}` : name);

/** @param {Instance} instance */
export const instanceState = ({ state, drained }) => (drained && state === "running" ? "drained" : state);

/** @param {Queue} queue */
export function queueStates({ hold, overloaded, tripped, stalled, slots }) {
  const held = hold && (hold === "both" ? "held at both ends" : `held at ${hold}`);
  const states = [held, overloaded && "overloaded", tripped && "tripped", stalled && "stalled", slots === 0 && "vacant"].filter((state) => !!state);
  return states.length ? states.map(String) : ["open"];
}
