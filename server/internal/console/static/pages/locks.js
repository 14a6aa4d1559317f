/** @import { Holder, Lock, LockSearch, LockStats } from "../../api" */
/** @import { Get } from "../client.js" */
import { post } from "../client.js";
import { h } from "../dom.js";
import { count, plural, span } from "../format.js";
import { definePage } from "../page.js";
import { href, param, refine, route } from "../route.js";
import { actionButton, confirm } from "../ui/dialog.js";
import { activeFilter, chooser, cursorPager, searchBox, segments } from "../ui/filters.js";
import { ageColumn, badge, clipped, code, facts, notice, tiles, twoLines } from "../ui/parts.js";
import { numberColumn, pageRows, pager, table, textColumn } from "../ui/table.js";

/** @type {Record<string, string>} */
const modes = { S: "shared", E: "exclusive", X: "exclusive, not re-entrant", O: "optimistic", R: "promotion" };

const namesShown = 8;
const mostWaiters = 1000;
/** A search reads the whole table. It is repeated only after this many times as long as it took. */
const searchRest = 50;
/** Beyond this, it was the network or the browser that was slow. */
const longestRestMs = 30_000;

/** @type {{found: LockSearch, restsUntil: number} | undefined} */
let lastSearch;

/** The fields of the key in the address, which holds them as JSON. */
function keyFilter() {
  try {
    return [JSON.parse(param("key"))].flat().map(String);
  } catch {
    return [];
  }
}

const filter = () => ({ name: param("name"), key: param("name") ? keyFilter() : [], mode: param("mode"), owner: param("owner") });
const isFiltered = () => ["q", "name", "mode", "owner"].some(param);

/**
 * @param {Get} get
 * @param {boolean} routine
 */
async function search(get, routine) {
  const began = performance.now();
  if (routine && lastSearch && began < lastSearch.restsUntil) return lastSearch.found;
  lastSearch = undefined;
  const found = await get("locks/search", { ...filter(), text: param("q"), limit: pageRows });
  lastSearch = { found, restsUntil: began + Math.min(searchRest * (performance.now() - began), longestRestMs) };
  return found;
}

export const locksPage = definePage({ id: "locks", title: "Locks", menu: { icon: "lock", key: "l" } },
  (get, routine) => Promise.all([
    get("stats"),
    // Those who wait for an owner's locks are other owners.
    get("waiters", { ...filter(), mode: "", owner: param("view") && param("owner"), limit: mostWaiters }),
    isFiltered() && !param("view") ? search(get, routine) : get("locks", { limit: pageRows, after: param("after") }),
  ]),
  ([stats, waiters, held]) => {
    const view = param("view");
    return [
      stats.recovering_seconds > 0 && notice("warn", `After a power cut, nothing is granted for another ${span(1000 * stats.recovering_seconds)}, until earlier leases have ended.`),
      tiles(
        ["Held", count(stats.locks), `${plural(stats.leases, "lease")} open`],
        ["Waiting", count(stats.waiters), "now"],
        ["Granted", count(stats.grants), "since the last start"],
        ["Deadlocks", count(stats.deadlocks), "refused"],
        ["Expired leases", count(stats.expired_leases), "since the last start"]),
      h("section.card", {},
        h("header", {},
          segments("view", "Listing", [["", "Held"], ["waiting", "Waiting"], ["holders", "Largest holders"]]),
          view !== "holders" && h("div.controls", {},
            activeFilter("name", `name ${param("name")}`),
            param("name") && activeFilter("key", `key ${keyFilter().join(" ")}`),
            activeFilter("owner", `owner ${param("owner")}`),
            searchBox("q", "Name, key, label or host"),
            chooser("mode", "Any mode", ["S", "E", "X", "O"]))),
        view === "holders" ? holderTable(stats) : view === "waiting" ? waiterTable(waiters.locks, stats) : heldTable(held, waiters.locks)),
    ];
  });

/**
 * Each field is a box of its own, so that no value can pass for two fields or for a wildcard.
 * @param {Lock} lock
 */
const keyOf = ({ name, key }) => h("span.key", {}, h("b", {}, name), key?.map((field) =>
  [" ", field === null ? h("i", { title: "Any value" }, "any") : code(field)]));

/** @param {Lock} lock */
const keyText = ({ name, key }) => [name, ...(key ?? []).map((field) => field ?? "(any)")].join(" ");

/** @param {Lock} lock */
const identify = ({ name, key, mode, owner }) => JSON.stringify([name, key, mode, owner]);

/** @param {Holder} holder */
const holderCell = ({ label, host, pid, owner }) =>
  twoLines(h("a", { href: href("locks", { owner }) }, clipped(label || owner)), clipped(pid ? `${host}, PID ${pid}` : host));

/** @param {Lock} lock */
const modeCell = ({ mode }) => h("span", { title: modes[mode] }, h("b", {}, mode), h("span.faint", {}, ` ${modes[mode]?.split(",")[0] ?? ""}`));

/**
 * @param {Lock} held
 * @param {Lock} waiter
 */
function blocks(held, waiter) {
  const shared = [held, waiter].every(({ mode }) => mode === "S" || mode === "O");
  const overlaps = (held.key ?? []).every((field, i) => field === null || (waiter.key?.[i] ?? field) === field);
  return held.name === waiter.name && held.owner !== waiter.owner && !shared && overlaps;
}

/**
 * The address of a listing of what overlaps a lock. A filter has no wildcards, so it ends before the first.
 * @param {Lock} lock
 * @param {string} view
 */
function around({ name, key }, view) {
  const fields = key?.slice(0, key.includes(null) ? key.indexOf(null) : undefined) ?? [];
  return href("locks", { view, name, key: fields.length ? JSON.stringify(fields) : "" });
}

/**
 * @param {LockSearch | {locks: Lock[], next: string}} held
 * @param {Lock[]} waiters
 */
function heldTable(held, waiters) {
  const found = "matches" in held ? held : undefined;
  return [
    found && found.names.length > 1 && h("div.controls.facets", {}, found.names.slice(0, namesShown).map(({ name, locks }) =>
      h("button.chip", { key: name, onclick: () => refine({ name }) }, h("span", {}, name), h("span.faint", {}, count(locks))))),
    table({
      label: "Held locks", rows: held.locks, key: identify,
      empty: found ? ["No lock matches", "The search is for exact text, with its case."] : ["No lock is held"],
      columns: [
        { ...textColumn("Lock", keyText, (_, lock) => keyOf(lock)), kind: "wrap" },
        textColumn("Mode", (lock) => lock.mode, (_, lock) => modeCell(lock)),
        textColumn("Holder", (lock) => lock.label || lock.owner, (_, lock) => holderCell(lock)),
        ageColumn("Held for", (lock) => lock.since),
        numberColumn("Waiters", (lock) => waiters.filter((waiter) => blocks(lock, waiter)).length || undefined,
          (n, lock) => h("a", { href: around(lock, "waiting") }, badge(`${count(n)} waiting`, "warn"))),
        { title: "", cell: (lock) => actionButton("Remove", keyText(lock), () => removeLock(lock)) },
      ],
    }),
    "next" in held ? cursorPager(held.locks.length, held.next) : held.matches > 0 && pager(held.matches > held.locks.length
      ? `${count(held.locks.length)} of ${count(held.matches)} matches. Narrow the search to see the others.`
      : `${count(held.matches)} found`),
  ];
}

/**
 * @param {Lock[]} waiters
 * @param {LockStats} stats
 */
function waiterTable(waiters, stats) {
  const { q = "", mode } = route().query;
  const rows = waiters.filter((w) => (!mode || w.mode === mode) && [w.name, w.label, w.host, ...(w.key ?? [])].some((text) => text?.includes(q)));
  return [
    table({
      label: "Waiters", rows, key: identify, empty: [isFiltered() ? "No waiter matches" : "Nobody waits"],
      columns: [
        { ...textColumn("Lock", keyText, (_, lock) => keyOf(lock)), kind: "wrap" },
        textColumn("Mode", (lock) => lock.mode, (_, lock) => modeCell(lock)),
        textColumn("Waiter", (lock) => lock.label || lock.owner, (_, lock) => holderCell(lock)),
        ageColumn("Waiting for", (lock) => lock.since),
        { title: "", cell: (lock) => h("a", { href: around(lock, ""), "aria-label": `Who holds ${keyText(lock)}` }, "Who holds it") },
      ],
    }),
    waiters.length === mostWaiters && pager(`Only the first ${count(mostWaiters)} of ${plural(stats.waiters, "waiter")} are loaded.`),
  ];
}

/** @param {LockStats} stats */
const holderTable = ({ largest }) => table({
  label: "Largest holders", rows: largest, key: (holder) => holder.owner, empty: ["No lock is held"],
  columns: [
    { title: "Holder", kind: "wrap", cell: holderCell },
    textColumn("Lease", (holder) => holder.owner, code),
    numberColumn("Locks", (holder) => holder.locks),
  ],
});

/** @param {Lock} lock */
const removeLock = (lock) => confirm({
  title: "Remove this lock?", verb: "Remove", destructive: true,
  body: [
    facts(["Lock", keyOf(lock)], ["Mode", modeCell(lock)], ["Holder", lock.label], ["Host", lock.host], ["Owner", code(lock.owner)], ["Token", code(lock.token)]),
    h("p", {}, "The holder is told, but not waited for. It may still be at work when the next one gets the lock, so stop it first if you can."),
    lock.name.startsWith("weft.") && notice("warn", "This is one of the system's own locks. Removing it interrupts the deploy, daemon or session that it guards."),
  ],
  async run() {
    const { name, key, mode, owner } = lock;
    const { removed } = await post("locks/remove", { name, key, mode, owner });
    if (!removed && keyText(lock).includes("\ufffd")) {
      throw new Error("nothing was removed, probably because the key is not UTF-8; use weft locks --remove --owner");
    }
    return removed ? "Removed the lock" : "The lock had already ended";
  },
});
