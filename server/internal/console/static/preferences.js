// What the browser remembers. It loads before the first paint, so that the theme does not flash.

/** @typedef {"theme" | "shortcuts" | "key"} Preference */

/** @type {Map<Preference, string>} For a browser that refuses storage. */
const unstored = new Map();

/** @param {Preference} name */
export function preference(name) {
  try {
    return unstored.get(name) ?? localStorage.getItem(`weft.${name}`) ?? "";
  } catch {
    return "";
  }
}

/**
 * @param {Preference} name
 * @param {string} value
 */
export function prefer(name, value) {
  try {
    localStorage.setItem(`weft.${name}`, value);
  } catch {
    unstored.set(name, value);
  }
}

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

export const isDark = () => (preference("theme") ? preference("theme") === "dark" : systemIsDark.matches);

/** Switches between light and dark. Choosing the system's theme goes back to following the system. */
export function toggleTheme() {
  const dark = !isDark();
  prefer("theme", dark === systemIsDark.matches ? "" : dark ? "dark" : "light");
  applyTheme();
}

function applyTheme() {
  document.documentElement.dataset.theme = preference("theme");
}

applyTheme();
addEventListener("storage", applyTheme);
