// Decides when to load and when to draw: one load at a time, and none from a hidden or paused tab.

const intervalMs = 2000;
const firstRetryMs = 250;
const longestRetryMs = 8000;

/** @typedef {"answered" | "unanswered" | "signed out"} Outcome */

/** @type {{load: (signal: AbortSignal, routine: boolean) => Promise<Outcome>, draw: () => void}} */
let app;
let loading = new AbortController();
let timer = 0;
let failures = 0;
let paused = false;

/** @param {typeof app} given */
export function start(given) {
  app = given;
  document.addEventListener("visibilitychange", resume);
  addEventListener("online", resume);
}

/** Draws again from what is already loaded. */
export const redraw = () => app.draw();

/** Loads now, in place of any load under way. */
export const refresh = () => void load(false);

/** @param {boolean} routine Whether only time has passed since the last load. */
async function load(routine) {
  clearTimeout(timer);
  loading.abort();
  const { signal } = (loading = new AbortController());
  const outcome = await app.load(signal, routine);
  if (signal.aborted) return;
  failures = outcome === "unanswered" ? failures + 1 : 0;
  if (outcome !== "signed out" && !paused && !document.hidden) {
    timer = setTimeout(load, failures ? Math.min(firstRetryMs * 2 ** failures, longestRetryMs) : intervalMs, true);
  }
  app.draw();
}

// A load under way may finish: it could be the first of its page.
function resume() {
  if (paused || document.hidden) clearTimeout(timer);
  else refresh();
}

export const isPaused = () => paused;

export function togglePause() {
  paused = !paused;
  resume();
  app.draw();
}
