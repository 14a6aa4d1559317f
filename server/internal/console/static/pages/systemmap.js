// Central services on the left, and a branch to each instance with its ICM and workers.

/** @import { Instance, Member, Process } from "../../api" */
import { h } from "../dom.js";
import { count, percent, plural } from "../format.js";
import { instanceState } from "../health.js";
import { href } from "../route.js";
import { badge, code, empty, toneOf } from "../ui/parts.js";
import { fullLoad } from "./instances.js";

/** An instance with more workers than this shows those that are not running first, and a count for the rest. */
const workersShown = 12;

/** @param {{members: Member[], instances: Instance[], processes: Process[]}} system */
export function systemMap({ members, instances, processes }) {
  return h("div.map", {},
    h("div.node.central", {},
      h("h3", {}, "Central services"),
      h("small", {}, members.length > 1 ? `${count(members.filter((each) => each.reachable).length)} of ${plural(members.length, "member")} in touch` : "Single node"),
      h("ul", { "aria-label": "Members" }, members.map((each) => member(each, members.length === 1)))),
    h("ul.branches", { "aria-label": "Instances" },
      instances.map((instance) => branch(instance, processes.filter((process) => process.instance === instance.name))),
      instances.length === 0 && h("li", {}, h("div.node", {}, empty("No instance has joined", ["Start one with ", code("weft instance"), "."])))));
}

/**
 * @param {Member} member
 * @param {boolean} alone
 */
function member({ id, name, address, leader, voter, lag, reachable }, alone) {
  const role = !reachable ? "unreachable" : alone ? "running" : leader ? "leader" : voter ? "follower" : "learner";
  return h("li", { key: id },
    h("div", {}, h("b", {}, name), h("small", {}, address, reachable && lag > 0 && ` · ${count(lag)} behind`)),
    badge(role));
}

/**
 * @param {Instance} instance
 * @param {Process[]} processes
 */
function branch(instance, processes) {
  const state = processes.some((process) => process.state === "unreachable") ? "unreachable" : instanceState(instance);
  const workers = processes.filter(({ role }) => role === "worker" || role === "program" || role === "task");
  if (workers.length > workersShown) workers.sort((a, b) => Number(a.state === "running") - Number(b.state === "running"));
  const link = href("instances", { q: instance.name });
  return h("li", { key: instance.name },
    h("div.node.instance", { class: toneOf(state) },
      h("div.about", {},
        h("h3", {}, h("a", { href: link }, instance.name), badge(state)),
        h("small", {}, instance.http_address || instance.host, ` · load ${percent(instance.load / fullLoad)}`)),
      h("div.flow", {},
        h("ul", {}, processes.filter(({ role }) => role === "icm").map(chip)),
        workers.length > 0 && h("ul.workers", {},
          workers.slice(0, workersShown).map(chip),
          workers.length > workersShown && h("li", {}, h("a", { href: link }, `${count(workers.length - workersShown)} more`))))));
}

/** @param {Process} process */
function chip({ name, state, release, canary, counters }) {
  const detail = state !== "running" ? state : release ? `${canary ? "canary" : "release"} ${release}` : `${count(counters?.active ?? 0)} active`;
  return h("li.process", { class: toneOf(state) }, h("b", {}, name), h("small", {}, detail));
}
