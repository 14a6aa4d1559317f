// Views are plain descriptions, which render() applies to the elements that are already there. So focus,
// selection and scrolling outlast a refresh, and no string is ever parsed as markup.

import { printable } from "./format.js";

/**
 * Attributes, and handlers under names such as "onclick". Siblings with a "key" keep their element when they move.
 * @typedef {Record<string, string | number | boolean | undefined | ((event: never) => unknown)>} Props
 * @typedef {{tag: string, props: Props, children: (View | string)[]}} View
 * @typedef {View | string | number | false | null | undefined} Leaf
 * @typedef {Leaf | readonly Child[]} Child
 */

/** @type {WeakMap<Node, Props>} */
const applied = new WeakMap();

const svgTags = new Set(["svg", "g", "path", "line", "rect", "circle", "text"]);
const readByPeople = new Set(["title", "aria-label"]);

/**
 * Describes an element. The name may carry classes, as in "span.badge.good".
 * @param {string} name
 * @param {Props} [props]
 * @param {...Child} children
 * @returns {View}
 */
export function h(name, props = {}, ...children) {
  const [tag = "", ...classes] = name.split(".");
  if (props.class) classes.push(String(props.class));
  return { tag, props: classes.length ? { ...props, class: classes.join(" ") } : props, children: flatten(children) };
}

/**
 * An absent child keeps its place as empty text, so that its later siblings keep their elements.
 * @param {Child} child
 * @returns {(View | string)[]}
 */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  if (typeof child === "number") return [String(child)];
  return [/** @type {View | string} */ (child || "")];
}

/**
 * Makes an element's content match a description.
 * @param {Element} root
 * @param {Child} content
 */
export function render(root, content) {
  /** @type {HTMLElement[]} */
  const focusPath = [];
  for (let at = document.activeElement; at instanceof HTMLElement && root.contains(at); at = at.parentElement) focusPath.push(at);
  patchChildren(root, flatten(content));
  if (focusPath[0] && !focusPath[0].isConnected) {
    focusPath.find((at) => at.isConnected && at.hasAttribute("tabindex"))?.focus({ preventScroll: true });
  }
}

/**
 * @param {Element} parent
 * @param {(View | string)[]} views
 */
function patchChildren(parent, views) {
  const existing = [...parent.childNodes];
  const keyed = new Map(existing.map((node) => [applied.get(node)?.key, node]));
  const unkeyed = existing.filter((node) => applied.get(node)?.key === undefined).values();
  const nodes = views.map((view) => {
    const key = typeof view === "string" ? undefined : view.props.key;
    const node = key === undefined ? unkeyed.next().value : keyed.get(key);
    keyed.delete(key);
    return patch(node, view);
  });
  const kept = new Set(nodes);
  for (const node of existing) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    // Moving an element would take its focus, so the others move around it.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {ChildNode | undefined} node
 * @param {View | string} view
 * @returns {ChildNode}
 */
function patch(node, view) {
  if (typeof view === "string") {
    const text = node instanceof Text ? node : new Text();
    const shown = printable(view);
    if (text.data !== shown) text.data = shown;
    return text;
  }
  const element = node instanceof Element && node.localName === view.tag ? node : create(view.tag);
  const before = applied.get(element) ?? {};
  patchChildren(element, view.children);
  for (const name of Object.keys({ ...before, ...view.props })) {
    if (name === "value" || (name !== "key" && before[name] !== view.props[name])) assign(element, name, view.props[name]);
  }
  applied.set(element, view.props);
  return element;
}

/** @param {string} tag */
function create(tag) {
  return svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {Props[string]} value
 */
function assign(element, name, value) {
  if (name.startsWith("on")) {
    Reflect.set(element, name, value ?? null);
  } else if (name === "value" && (element instanceof HTMLInputElement || element instanceof HTMLSelectElement)) {
    if (element !== document.activeElement && element.value !== value) element.value = String(value ?? ""); // what is being typed is newer
  } else if (name === "defaultValue") {
    element.setAttribute("value", String(value));
  } else if (value === undefined || value === false) {
    element.removeAttribute(name);
  } else {
    const text = value === true ? "" : String(value);
    element.setAttribute(name, readByPeople.has(name) ? printable(text) : text);
  }
}

/**
 * Returns an element of index.html.
 * @param {string} id
 */
export function byID(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
