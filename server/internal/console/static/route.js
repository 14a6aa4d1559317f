// The address holds the page and its filters, so that a view can be bookmarked and the back button works.

/** @typedef {Record<string, string | number | readonly string[] | undefined>} Query */

/**
 * Encodes parameters, leaving out the empty ones.
 * @param {Query} query
 */
export function queryString(query) {
  const params = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (typeof value === "object") value.forEach((each) => params.append(name, each));
    else if (value !== undefined && value !== "") params.set(name, String(value));
  }
  return params.size ? `?${params}` : "";
}

/**
 * @param {string} page
 * @param {Query} [query]
 */
export const href = (page, query = {}) => `#/${page}${queryString(query)}`;

function parseAddress() {
  const [, page = "", query] = /^#\/([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { page, query: Object.fromEntries(new URLSearchParams(query)) };
}

// The address changes a moment before the browser says so. A page must not see its successor's parameters meanwhile.
let followed = parseAddress();

export const route = () => followed;

export function followAddress() {
  followed = parseAddress();
}

/** @param {string} name */
export const param = (name) => route().query[name] ?? "";

/**
 * Changes parameters of this page, without an entry in the history. A listing starts again from its first page.
 * @param {Query} changes
 */
export function refine(changes) {
  const { page, query } = parseAddress();
  if (page === followed.page) location.replace(href(page, { ...query, after: "", ...changes }));
}
