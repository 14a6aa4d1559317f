/** @import { Get } from "./client.js" */
/** @import { Child } from "./dom.js" */
/** @import { IconName } from "./ui/icons.js" */

/**
 * @typedef {object} Page
 * @property {string} id Its place in the address.
 * @property {string} title
 * @property {{icon: IconName, key: string} | {parent: Page}} menu Its entry, or the page that it shows a part of.
 * @property {string} [scope] What it needs beyond "read".
 * @property {(get: Get, routine: boolean) => Promise<() => Child>} open Loads, and returns what draws the result.
 */

/**
 * Defines a page by what it loads and how it shows that.
 * @template Data
 * @param {Omit<Page, "open">} page
 * @param {(get: Get, routine: boolean) => Promise<Data>} load
 * @param {(data: Data) => Child} view
 * @returns {Page}
 */
export const definePage = (page, load, view) => ({
  ...page,
  async open(get, routine) {
    const data = await load(get, routine);
    return () => view(data);
  },
});
