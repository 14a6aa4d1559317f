/** @import { Cache } from "../../api" */
import { post } from "../client.js";
import { h } from "../dom.js";
import { bytes, percent, plural } from "../format.js";
import { definePage } from "../page.js";
import { bar } from "../ui/chart.js";
import { actionButton, confirm } from "../ui/dialog.js";
import { matchesSearch, searchBox } from "../ui/filters.js";
import { card, code, strong, twoLines, unanswered } from "../ui/parts.js";
import { reached, whereField } from "../ui/reach.js";
import { numberColumn, table, textColumn } from "../ui/table.js";

/** @param {Cache} cache */
const fullName = ({ app, name }) => `${app}/${name}`;

export const cachesPage = definePage({ id: "caches", title: "Caches", menu: { icon: "bolt", key: "c" } },
  (get) => get("caches"),
  (answer) => {
    const { caches } = answer;
    return [
      unanswered(answer),
      card(plural(new Set(caches.map(fullName)).size, "cache"), searchBox("q", "Cache, application or instance"), table({
        label: "Caches",
        rows: caches.filter((c) => matchesSearch(fullName(c), c.instance)),
        key: (c) => `${c.instance} ${fullName(c)} ${c.release}`,
        empty: caches.length ? ["No cache matches"] : ["No caches", ["An application declares one with ", code("app.NewCache"), "."]],
        columns: [
          textColumn("Cache", (c) => c.name, (name, c) => twoLines(strong(name), c.release ? `${c.app}, ${c.canary ? "canary" : "release"} ${c.release}` : c.app)),
          textColumn("Instance", (c) => c.instance),
          numberColumn("Hit ratio", (c) => (c.hits + c.misses ? c.hits / (c.hits + c.misses) : undefined),
            (ratio) => h("span.meter", {}, percent(ratio), bar([{ hue: "good", value: ratio }], 1))),
          numberColumn("Hits", (c) => c.hits),
          numberColumn("Misses", (c) => c.misses),
          numberColumn("Evictions", (c) => c.evictions),
          numberColumn("Clears", (c) => c.clears),
          numberColumn("Memory", (c) => c.memory, bytes),
          numberColumn("Size", (c) => c.size, bytes),
          { title: "", cell: (c) => actionButton("Clear", `${fullName(c)} on ${c.instance}`, () => clear(c, caches)) },
        ],
      })),
    ];
  });

/**
 * @param {Cache} cache
 * @param {Cache[]} all
 */
const clear = (cache, all) => confirm({
  title: `Clear ${fullName(cache)}?`, verb: "Clear", destructive: true,
  body: [
    h("p", {}, "Every entry is dropped, so the application loads each again when it is next wanted."),
    whereField(cache.instance, all.filter((other) => fullName(other) === fullName(cache))),
  ],
  run: async (field) => reached(`Cleared ${fullName(cache)}`, await post("caches/clear", { app: cache.app, name: cache.name, instance: field("instance") })),
});
