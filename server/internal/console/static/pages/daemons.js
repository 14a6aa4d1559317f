/** @import { Daemon } from "../../api" */
import { may } from "../account.js";
import { post } from "../client.js";
import { h } from "../dom.js";
import { count, plural } from "../format.js";
import { definePage } from "../page.js";
import { href, param } from "../route.js";
import { actionButton, confirm } from "../ui/dialog.js";
import { cursorPager, matchesSearch, searchBox, segments } from "../ui/filters.js";
import { ageColumn, badge, card, clipped, code, strong, toned, twoLines } from "../ui/parts.js";
import { numberColumn, table, textColumn } from "../ui/table.js";

const loadedAtOnce = 1000;

/** @param {Daemon} daemon */
export const daemonName = (daemon) => `${daemon.class}/${daemon.name || daemon.id}`;

/**
 * What it takes to see a daemon's data, or to act on it.
 * @param {Daemon} daemon
 */
export const scopeOf = (daemon) => `deploy:${daemon.app}`;

/** @param {Daemon} daemon */
const isShown = (daemon) =>
  ({ parked: daemon.parked, errors: daemon.errors }[param("with")] ?? 1) > 0 && matchesSearch(daemonName(daemon), daemon.id, daemon.app, daemon.state, daemon.user);

export const daemonsPage = definePage({ id: "daemons", title: "Daemons", menu: { icon: "cycle", key: "d" } },
  (get) => get("daemons", { limit: loadedAtOnce, after: param("after") }),
  ({ daemons, next }) => card(next || param("after") ? "Daemons" : plural(daemons.length, "daemon"),
    [searchBox("q", "Class, name, ID or state"), segments("with", "Show", [["", "All"], ["errors", "With errors"], ["parked", "With parked messages"]])],
    table({
      label: "Daemons", rows: daemons.filter(isShown), key: (d) => d.id,
      empty: daemons.length ? ["No daemon matches", next && "There are more to load."] : ["No daemons", ["Start one with ", code("weft daemon start CLASS"), "."]],
      columns: [
        { ...textColumn("Daemon", daemonName, (name, d) => twoLines(may(scopeOf(d)) ? h("a", { href: href("daemon", { id: d.id }) }, strong(name)) : strong(name), d.app)), kind: "wrap" },
        textColumn("State", (d) => d.state, (state) => badge(state)),
        textColumn("Instance", (d) => d.instance),
        ageColumn("Age", (d) => d.created),
        numberColumn("Events", (d) => d.events),
        numberColumn("Pending", (d) => d.pending),
        numberColumn("Parked", (d) => d.parked, (n) => (n ? toned("bad", count(n)) : "0")),
        textColumn("Last error", (d) => d.last_error?.reason ?? "", clipped),
        { title: "", cell: restartButton },
      ],
    }),
    cursorPager(daemons.length, next, ["Load the oldest", "Load newer ones"])));

/** @param {Daemon} daemon */
export const restartButton = (daemon) => actionButton("Restart", daemonName(daemon), () => confirm({
  title: `Restart ${daemonName(daemon)}?`, verb: "Restart", destructive: true,
  body: h("p", {}, "It gets a new object. Its saved state, timers and messages are kept."),
  run: () => post(["daemons/*/restart", daemon.id], { wait: true }).then(() => `Restarted ${daemonName(daemon)}`),
}), scopeOf(daemon));
