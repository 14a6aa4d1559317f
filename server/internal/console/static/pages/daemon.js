/** @import { DaemonDetails, Message, Parked } from "../../api" */
import { post } from "../client.js";
import { h } from "../dom.js";
import { bytes, count, moment, plural } from "../format.js";
import { definePage } from "../page.js";
import { href, param } from "../route.js";
import { actionButton, confirm, inform, perform } from "../ui/dialog.js";
import { cursorPager } from "../ui/filters.js";
import { badge, card, clipped, code, facts, listing, notice, tiles, timestamp } from "../ui/parts.js";
import { pageRows, table } from "../ui/table.js";
import { daemonName, daemonsPage, restartButton, scopeOf } from "./daemons.js";

/** Saved state and messages can have megabytes, which a page would lay out at every refresh. */
const longestText = 4000;
const mostFields = 100;

export const daemonPage = definePage({ id: "daemon", title: "Daemon", menu: { parent: daemonsPage } },
  (get) => Promise.all([get(["daemons/*", param("id")]), get(["daemons/*/parked", param("id")], { limit: pageRows, after: param("after") })]),
  ([d, { messages, next }]) => [
    h("div.controls.subject", {}, h("h2", {}, daemonName(d)), badge(d.state), h("span.spacer"), restartButton(d), actionButton("Stop", daemonName(d), () => stop(d), scopeOf(d))),
    tiles(["Events", count(d.events), "handled"], ["Errors", count(d.errors), d.last_error && `the last at ${moment(d.last_error.time)}`],
      ["Pending", count(d.pending), "in the mailbox"], ["Parked", count(d.parked), "failed three times"]),
    card("Parked messages", d.parked > 0 && parkedActions(d),
      table({
        label: "Parked messages", rows: messages, key: (m) => m.id, empty: ["Nothing is parked"],
        columns: [
          { title: "Sent", cell: (m) => timestamp(m.sent) },
          { title: "From", cell: (m) => clipped(origin(m)) },
          { title: "Content", cell: (m) => h("code", {}, clipped(summary(m.message))) },
          { title: "Reason", kind: "wrap", cell: (m) => shorten(m.failure.reason, 200) },
          { title: "", cell: (m) => [h("button", { "aria-label": `Details of message ${m.id}`, onclick: () => showParked(m) }, "Details"), parkedActions(d, m)] },
        ],
      }),
      cursorPager(messages.length, next)),
    h("div.pair", {},
      card("About", undefined, h("div.padded", {}, facts(
        ["ID", code(d.id)], ["Application", d.release ? `${d.app}, release ${d.release}` : d.app], ["Runs on", d.instance && `${d.instance}, PID ${d.pid}`],
        ["Started", `${moment(d.created)} by ${d.started_by}`], ["Tenant", d.tenant], ["User", d.user], ["Topics", d.topics.join(", ")],
        ["Timers", d.timers.length > 0 && d.timers.map(({ name, due }) => h("div", {}, `${name} at ${moment(due)}`))]))),
      card("Data", undefined, h("div.padded.stack", {},
        h("h3", {}, "Saved"), message({ fields: d.saved, body: d.saved_body, body_base64: d.saved_body_base64 }),
        h("h3", {}, "Parameters"), message({ fields: d.params, body: d.params_body, body_base64: d.params_body_base64 })))),
    d.last_error && card("Last error", timestamp(d.last_error.time),
      h("div.padded.stack", {}, notice("bad", d.last_error.reason), d.last_error.stack && listing(d.last_error.stack))),
  ]);

/** @param {string} text */
const shorten = (text, length = longestText) => (text.length > length ? `${text.slice(0, length)}…` : text);

/** @param {Parked} parked */
const origin = ({ timer, topic, sender }) => (timer ? `timer ${timer}` : topic ? `topic ${topic}` : sender);

/** @param {Message} content */
const summary = ({ fields, body = "" }) => shorten([...Object.entries(fields).map(([name, value]) => `${name}=${value}`), body].join(" ").trim(), 200);

/** @param {Message} content */
function message({ fields, body, body_base64: binary }) {
  const entries = Object.entries(fields);
  if (!entries.length && !body && !binary) return h("p.faint", {}, "Nothing");
  return h("div.stack", {},
    entries.length > 0 && facts(...entries.slice(0, mostFields).map(([name, value]) => /** @type {Parameters<typeof facts>[0]} */ ([name, code(shorten(value))]))),
    entries.length > mostFields && h("p.faint", {}, `And ${count(entries.length - mostFields)} more.`),
    body && listing(shorten(body)),
    binary && h("p.faint", {}, `A binary body of ${bytes(atob(binary).length)}`));
}

/** @param {Parked} parked */
const showParked = (parked) => inform("Parked message", [
  facts(["ID", code(parked.id)], ["From", origin(parked)], ["Sent", moment(parked.sent)], ["Failed", moment(parked.failure.time)]),
  h("h3", {}, "Content"), message(parked.message),
  notice("bad", parked.failure.reason), parked.failure.stack && listing(parked.failure.stack),
]);

/**
 * @param {DaemonDetails} daemon
 * @param {Parked} [one] Without it, the actions are for all.
 */
function parkedActions(daemon, one) {
  const which = one ? { message_id: one.id } : /** @type {const} */ ({ all: true });
  const retry = () => perform(async () => `Put ${plural((await post(["daemons/*/parked/retry", daemon.id], which)).count, "message")} back into the mailbox`);
  const drop = () => confirm({
    title: one ? "Drop this message?" : "Drop every parked message?", verb: "Drop", destructive: true,
    body: [one && message(one.message), h("p", {}, `${one ? "It is" : "They are"} deleted without being handled. This cannot be undone.`)],
    run: async () => `Dropped ${plural((await post(["daemons/*/parked/drop", daemon.id], which)).count, "message")}`,
  });
  const [suffix, subject] = one ? ["", `message ${one.id}`] : [" all", "parked messages"];
  return [actionButton(`Retry${suffix}`, subject, retry, scopeOf(daemon)), actionButton(`Drop${suffix}`, subject, drop, scopeOf(daemon))];
}

/** @param {DaemonDetails} daemon */
const stop = (daemon) => confirm({
  title: `Stop ${daemonName(daemon)}?`, verb: "Stop", destructive: true,
  body: h("p", {}, "It handles its pending messages and is then deleted, with its saved state and parked messages. This cannot be undone."),
  async run() {
    await post(["daemons/*/stop", daemon.id], { wait: true });
    if (param("id") === daemon.id) location.replace(href(daemonsPage.id));
    return `Stopped ${daemonName(daemon)}`;
  },
});
