/** @import { Queue } from "../../api" */
import { post } from "../client.js";
import { h } from "../dom.js";
import { count, micros, plural, sum } from "../format.js";
import { queueStates } from "../health.js";
import { definePage } from "../page.js";
import { meter } from "../ui/chart.js";
import { actionButton, choices, confirm } from "../ui/dialog.js";
import { matchesSearch, searchBox } from "../ui/filters.js";
import { badge, card, strong, toned, twoLines, unanswered } from "../ui/parts.js";
import { reached, whereField } from "../ui/reach.js";
import { numberColumn, table, textColumn } from "../ui/table.js";

export const queuesPage = definePage({ id: "queues", title: "Queues", menu: { icon: "queue", key: "q" } },
  (get) => get("queues"),
  (answer) => {
    const { queues } = answer;
    return [
      unanswered(answer),
      card(plural(new Set(queues.map((q) => q.name)).size, "queue"), searchBox("q", "Queue, application or instance"), table({
        label: "Queues",
        rows: queues.filter((q) => matchesSearch(q.name, q.instance, ...(q.apps ?? []))).sort((a, b) => a.name.localeCompare(b.name)),
        key: (q) => `${q.instance} ${q.name}`,
        empty: queues.length ? ["No queue matches"] : ["No queues", "Each running application has one, and can declare more."],
        columns: [
          textColumn("Queue", (q) => q.name, (name, q) => twoLines(strong(name), q.apps?.join(", "))),
          textColumn("Instance", (q) => q.instance),
          textColumn("State", (q) => queueStates(q).join(), (_, q) => queueStates(q).map((state) => badge(state))),
          numberColumn("Running", (q) => q.running, (n, q) => meter(n, q.slots, `${count(n)} / ${count(q.slots)}`)),
          numberColumn("Waiting", (q) => q.waiting, (n, q) => meter(n, q.length, `${count(n)} / ${count(q.length)}`)),
          numberColumn("Oldest", (q) => q.oldest_ns / 1000 || undefined, micros),
          numberColumn("Started", (q) => q.started),
          numberColumn("Refused", (q) => sum(Object.values(q.refused), (n) => n), refusals),
          { title: "", cell: (q) => actions(q, queues.filter(({ name }) => name === q.name)) },
        ],
      })),
    ];
  });

/**
 * @param {number} total
 * @param {Queue} queue
 */
function refusals(total, { refused }) {
  const reasons = Object.entries(refused).filter(([, n]) => n > 0).map(([reason]) => reason);
  return total ? twoLines(toned("warn", count(total)), reasons.join(", ")) : "0";
}

/**
 * @param {Queue} queue
 * @param {Queue[]} everywhere The rows of the same queue on all instances.
 */
function actions(queue, everywhere) {
  const { name, instance } = queue;
  const hold = () => confirm({
    title: `Hold ${name}?`, verb: "Hold", destructive: true,
    body: [
      choices("at", "At", [
        ["exit", "The exit", "Accepts requests and runs none. The length and the longest wait still apply."],
        ["entrance", "The entrance", "Refuses new requests, and finishes those that wait."],
        ["both", "Both ends", "Refuses new requests, and keeps those that wait."],
      ]),
      whereField(instance, everywhere),
    ],
    run: async (field) => reached(`Holding ${name}`, await post(["queues/*/hold", name], { at: field("at"), instance: field("instance") })),
  });
  const release = () => confirm({
    title: `Release ${name}?`, verb: "Release",
    body: [h("p", {}, "It accepts and runs requests again."), whereField(instance, everywhere)],
    run: async (field) => reached(`Released ${name}`, await post(["queues/*/release", name], { instance: field("instance") })),
  });
  const subject = `${name} on ${instance}`;
  return [queue.hold ? actionButton("Release", subject, release) : actionButton("Hold", subject, hold), actionButton("Resize", subject, () => resize(queue))];
}

/** @param {Queue} queue */
function resize({ name, slots, workers, length, wait_ns: wait }) {
  const present = { parallel: workers ? String(Math.round(slots / workers)) : "", length: String(length), wait: wait % 1e9 ? `${wait / 1e6}ms` : `${wait / 1e9}s` };
  /** @param {keyof typeof present} field @param {string} label @param {string} type */
  const input = (field, label, type) => h("label.field", {}, label, h("input", { name: field, type, min: type === "number" && 0, defaultValue: present[field] }));
  confirm({
    title: `Resize ${name}`, verb: "Save",
    body: [
      h("div.fields", {}, input("parallel", "Slots per worker", "number"), input("length", "Length", "number"), input("wait", "Longest wait", "text")),
      h("p", {}, "What you change is stored as a setting of each application that has the queue, and applies on every instance."),
    ],
    async run(field) {
      /** @param {keyof typeof present} name */
      const changed = (name) => (field(name) && field(name) !== present[name] ? field(name) : undefined);
      const [parallel, length, wait] = [changed("parallel"), changed("length"), changed("wait")];
      if (!parallel && !length && !wait) return "Nothing was changed";
      await post(["queues/*/resize", name], { parallel: parallel ? Number(parallel) : undefined, length: length ? Number(length) : undefined, wait });
      return `Resized ${name}`;
    },
  });
}
