/** @import { App, Release, Rollout } from "../../api" */
import { APIError, post, reader } from "../client.js";
import { h } from "../dom.js";
import { bytes, count, none, plural } from "../format.js";
import { definePage } from "../page.js";
import { href, param } from "../route.js";
import { actionButton, confirm } from "../ui/dialog.js";
import { badge, card, clipped, code, strong, tiles, timestamp, toned } from "../ui/parts.js";
import { numberColumn, table, textColumn } from "../ui/table.js";

/** @param {App} app */
const state = (app) => [badge(app.state), app.rollout && badge(`${app.rollout} under way`, "info")];

/** @param {App} app */
const canary = (app) => app.canary && `canary ${app.canary} at ${app.canary_percent ?? 0}%`;

/** @param {{serving: number, wanted: number}} workers */
const serving = ({ serving, wanted }) => `${count(serving)} of ${count(wanted)}`;

/** @param {App} app */
const instanceCount = (app) => new Set(app.instances?.map((on) => on.instance)).size;

export const appsPage = definePage({ id: "apps", title: "Applications", menu: { icon: "box", key: "a" } },
  (get) => get("apps"),
  ({ apps }) => card(plural(apps.length, "application"), undefined, table({
    label: "Applications", rows: apps, key: (app) => app.name, empty: ["No applications", ["Deploy one with ", code("weft deploy"), "."]],
    columns: [
      textColumn("Application", (app) => app.name, (name) => h("a", { href: href("app", { name }) }, strong(name))),
      textColumn("State", (app) => app.state, (_, app) => state(app)),
      { title: "Release", cell: (app) => [app.release || "local", app.canary ? toned("info", `, ${canary(app)}`) : ""] },
      { ...textColumn("Routes", (app) => app.routes?.join("  ") ?? "", code), kind: "wrap" },
      numberColumn("Workers", (app) => app.serving, (_, app) => serving(app)),
      numberColumn("Instances", instanceCount),
      { title: "", cell: ({ name }) => [h("a", { href: href("traffic", { app: name }) }, "Traffic"), h("a", { href: href("app", { name }), "aria-label": `Releases of ${name}` }, "Releases")] },
    ],
  })));

export const appPage = definePage({ id: "app", title: "Releases", menu: { parent: appsPage } },
  async (get) => {
    const app = (await get("apps")).apps.find(({ name }) => name === param("name"));
    if (!app) throw new APIError(`there is no application "${param("name")}"`, 404, false);
    return { app, releases: app.release ? (await get(["apps/*/releases", app.name])).releases : [] };
  },
  ({ app, releases }) => [
    h("div.controls.subject", {}, h("h2", {}, app.name), state(app), h("span.spacer"), appActions(app)),
    tiles(
      ["Release", app.release ? String(app.release) : "local", canary(app) || `${count(releases.length)} kept`],
      ["Workers", serving(app), "serving"],
      ["Routes", app.routes?.join(" ") || none, "over HTTP"]),
    card("Releases", undefined, table({
      label: "Releases", rows: releases.toReversed(), key: (r) => r.number, empty: ["No releases", "Its binary is not in the system database."],
      columns: [
        { title: "Release", cell: (r) => strong(String(r.number)) },
        textColumn("State", (r) => r.state, (text) => badge(text)),
        textColumn("Binary", (r) => r.digest.slice(0, 12), code),
        numberColumn("Size", (r) => r.size, bytes),
        textColumn("Created", (r) => r.created, timestamp),
        textColumn("By", (r) => r.by, clipped),
        { ...textColumn("Arguments", (r) => r.args?.join(" ") ?? "", code), kind: "wrap" },
        { title: "", cell: (r) => releaseActions(app, r) },
      ],
    })),
    card("Where it runs", undefined, table({
      label: "Placement", rows: app.instances ?? [], key: (on) => `${on.instance} ${on.release}`, empty: ["No instance runs it"],
      columns: [
        textColumn("Instance", (on) => on.instance, strong),
        numberColumn("Release", (on) => on.release, (release) => release || "own binary"),
        numberColumn("Workers", (on) => on.serving, (_, on) => serving(on)),
        { title: "Problem", kind: "wrap", cell: (on) => on.problem && on.serving < on.wanted && toned("bad", on.problem) },
      ],
    })),
  ]);

/**
 * Asks, starts a rollout, and shows its steps until it ends.
 * @param {string} title
 * @param {string} verb
 * @param {string} effect
 * @param {() => Promise<Rollout>} begin
 */
const rollOut = (title, verb, effect, begin) => confirm({
  title, verb, destructive: verb !== "Start", body: h("p", {}, effect),
  async run(_, progress) {
    let rollout = await begin();
    for (;;) {
      const events = rollout.events ?? [];
      progress(events.map(({ text }) => text).join("\n"));
      if (rollout.failed) throw new Error(rollout.result);
      if (rollout.ended) return rollout.result ?? "Done";
      rollout = await reader()(["rollouts/*", rollout.id], { events: events.length }).catch((/** @type {APIError} */ error) => {
        throw new APIError(`the rollout has begun, but cannot be followed: ${error.message}`, error.status, true);
      });
    }
  },
});

/** @param {App} app */
function appActions({ name, state, release }) {
  if (!release) return undefined;
  const start = () => rollOut(`Start ${name}?`, "Start", "Its workers start on every instance that runs it.", () => post(["apps/*/start", name], {}));
  const stop = () => rollOut(`Stop ${name}?`, "Stop", "Its workers finish their requests and exit, on every instance. It serves nothing until you start it.", () => post(["apps/*/stop", name], {}));
  return state === "stopped" ? actionButton("Start", name, start) : actionButton("Stop", name, stop);
}

/**
 * A promotion names no release, and another may have become the canary while the question was open.
 * @param {string} name
 * @param {number} release
 */
async function promoteIfOnTrial(name, release) {
  const { apps } = await reader()("apps").catch((/** @type {APIError} */ error) => {
    throw new APIError(error.message, error.status, false);
  });
  if (!apps.some((app) => app.name === name && app.canary === release)) throw new Error(`release ${release} is no longer the canary`);
  return post(["apps/*/promote", name], {});
}

/**
 * @param {App} app
 * @param {Release} release
 */
function releaseActions({ name, release: current }, { number, state }) {
  const scope = `deploy:${name}`;
  if (state === "canary") {
    const promote = () => rollOut(`Promote release ${number} of ${name}?`, "Promote", `It takes all traffic, in place of release ${current}.`, () => promoteIfOnTrial(name, number));
    const end = () => rollOut(`End the trial of release ${number}?`, "End trial", `Release ${current} takes all traffic again.`, () => post(["apps/*/rollback", name], { to: current }));
    return [actionButton("Promote", `release ${number}`, promote, scope), actionButton("End trial", `of release ${number}`, end, scope)];
  }
  if (state === "current" || state === "deploying") return undefined;
  const verb = number < current ? "Roll back" : "Roll forward";
  const effect = `Its binary, arguments and environment replace those of release ${current}, without refusing a request. Stored settings stay as they are.`;
  return actionButton(verb, `to release ${number}`, () => rollOut(`${verb} ${name} to release ${number}?`, verb, effect, () => post(["apps/*/rollback", name], { to: number })), scope);
}
