// Calls the admin API, and keeps the key that signing in gave.

/** @import { Actions, Reads } from "../api" */
/** @import { Query } from "./route.js" */
import { preference } from "./preferences.js";
import { queryString } from "./route.js";

/** Longer than the longest wait of a GET, which is that for news of a rollout. */
const readTimeoutMs = 20_000;
/** The Date header has whole seconds, so a smaller difference says nothing of the clocks. */
const leastSkewMs = 3000;

export class APIError extends Error {
  /**
   * @param {string} message
   * @param {number} status 0 if no answer came.
   * @param {boolean} mayHaveRun
   */
  constructor(message, status, mayHaveRun) {
    super(message);
    this.status = status;
    this.mayHaveRun = mayHaveRun;
  }

  /** Whether the same call may succeed a moment later. */
  get passing() {
    return this.status === 0 || this.status === 429 || this.status >= 502;
  }
}

let skewMs = 0;

/** The time on the server, so that ages are right in a browser whose clock is not. */
export const now = () => Date.now() + skewMs;

/**
 * @param {string | [pattern: string, name: string]} path
 * @param {Query} query
 * @param {RequestInit & {headers?: Record<string, string>}} request
 */
async function call(path, query, request) {
  const filled = typeof path === "string" ? path : path[0].replace("*", () => encodeURIComponent(path[1]));
  const key = preference("key");
  const headers = { ...request.headers, ...(key ? { Authorization: `Console ${key}` } : {}) };
  let response, answer;
  try {
    response = await fetch(`../v1/${filled}${queryString(query)}`, { ...request, headers, cache: "no-store" });
    answer = await response.json();
  } catch {
    const status = response && !response.ok ? response.status : 0; // a proxy's own page, or a broken connection
    throw new APIError(status ? `the answer was HTTP ${status}` : "central services do not answer", status, true);
  }
  if (!response.ok) throw new APIError(String(answer.error), response.status, answer.may_have_run === true);
  const skew = Date.parse(response.headers.get("Date") ?? "") - Date.now();
  skewMs = Math.abs(skew) > leastSkewMs ? skew : 0;
  return answer;
}

/** @typedef {<Path extends keyof Reads>(path: Path | [Path, string], query?: Query) => Promise<Reads[Path]>} Get */

/**
 * Returns a function that reads until the signal ends it.
 * @param {AbortSignal[]} signals
 * @returns {Get}
 */
export const reader = (...signals) => (path, query = {}) =>
  call(path, query, { signal: AbortSignal.any([...signals, AbortSignal.timeout(readTimeoutMs)]) });

/**
 * @template {keyof Actions} Path
 * @param {Path | [Path, string]} path
 * @param {Actions[Path][0]} body
 * @returns {Promise<Actions[Path][1]>}
 */
export function post(path, body) {
  // A browser sends a request again by itself if a kept connection breaks.
  const once = crypto.getRandomValues(new Uint32Array(4)).join("-");
  return call(path, {}, { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json", "Idempotency-Key": once } });
}

/**
 * Returns the refusal of a call in place of its answer, for a part that a page can do without.
 * @template T
 * @param {Promise<T>} answer
 * @returns {Promise<T | APIError>}
 */
export const optional = (answer) => answer.catch((error) => {
  if (error instanceof APIError && error.status !== 0 && error.status !== 401) return error;
  throw error;
});
