/** @import { Session } from "../../api" */
import { post } from "../client.js";
import { h } from "../dom.js";
import { bytes, plural } from "../format.js";
import { definePage } from "../page.js";
import { param } from "../route.js";
import { actionButton, choices, confirm } from "../ui/dialog.js";
import { chooser, cursorPager, searchBox } from "../ui/filters.js";
import { ageColumn, card, code } from "../ui/parts.js";
import { numberColumn, table, textColumn } from "../ui/table.js";

export const sessionsPage = definePage({ id: "sessions", title: "Sessions", scope: "admin", menu: { icon: "person", key: "s" } },
  (get) => Promise.all([get("sessions", { app: param("app"), user: param("user"), after: param("after") }), get("apps")]),
  ([{ sessions, next }, { apps }]) => card(next || param("after") ? "Sessions" : plural(sessions.length, "session"),
    [searchBox("user", "Exact user name"), chooser("app", "All applications", apps.map(({ name }) => name))],
    table({
      label: "Sessions", rows: sessions, key: (s) => s.handle,
      empty: param("user") || param("app") ? ["No session matches"] : ["No sessions", "One begins when an application first stores a value for a visitor."],
      columns: [
        textColumn("Handle", (s) => s.handle, code),
        { ...textColumn("User", (s) => s.user), kind: "wrap" },
        textColumn("Application", (s) => s.app),
        ageColumn("Age", (s) => s.created),
        ageColumn("Idle for", (s) => s.used),
        ageColumn("Expires in", (s) => s.expires, -1),
        numberColumn("Size", (s) => s.bytes, bytes),
        { title: "", cell: (s) => actionButton("End", `session ${s.handle}`, () => end(s)) },
      ],
    }),
    cursorPager(sessions.length, next, ["Load the first", "Load the next"])));

/** @param {Session} session */
const end = ({ app, handle, user }) => confirm({
  title: `End session ${handle}?`, verb: "End", destructive: true,
  body: [
    h("p", {}, "Its values are deleted and its locks are released, on every worker."),
    user && choices("which", "Which", [["", "Only this session"], ["user", `Every session of ${user} in ${app}`]]),
  ],
  run: async (field) => `Ended ${plural((await post("sessions/end", field("which") ? { app, user } : { app, handle })).ended, "session")}`,
});
