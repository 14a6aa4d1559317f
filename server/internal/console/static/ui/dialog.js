// Actions: their buttons, the question before one, and its outcome.

/** @import { Child } from "../dom.js" */
import { may } from "../account.js";
import { APIError } from "../client.js";
import { byID, h, render } from "../dom.js";
import { sentence } from "../format.js";
import { refresh } from "../live.js";
import { listing, notice } from "./parts.js";
import { toast } from "./toast.js";

const dialog = /** @type {HTMLDialogElement} */ (byID("dialog"));
/** @type {Element | null} The form in the dialog, while that is open. */
let shown = null;

export const closeDialog = () => dialog.close();

/** @param {Child} form */
function open(form) {
  render(dialog, []); // so that nothing typed into an earlier form is left
  render(dialog, form);
  shown = dialog.firstElementChild;
  dialog.showModal();
  return shown;
}

/**
 * @param {string} title
 * @param {Child} body
 */
export function inform(title, body) {
  open(h("form.wide", {},
    h("h2", { id: "dialog-title" }, title),
    h("div.stack", {}, body),
    h("footer", {}, h("button", { type: "button", autofocus: true, onclick: closeDialog }, "Close"))));
}

/** @param {unknown} error */
function explain(error) {
  const text = sentence(error instanceof Error ? error.message : String(error));
  return error instanceof APIError && error.mayHaveRun ? `${text} The action may have taken effect; look before you repeat it.` : text;
}

/**
 * Runs an action that needs no question.
 * @param {() => Promise<string>} run Returns what to tell the operator.
 */
export async function perform(run) {
  await run().then((result) => toast(sentence(result)), (error) => toast(explain(error), true));
  refresh();
}

/**
 * Asks before it runs an action. The action goes on if the dialog is closed meanwhile.
 * @param {object} action
 * @param {string} action.title
 * @param {Child} action.body What will happen, and any fields.
 * @param {string} action.verb
 * @param {boolean} [action.destructive] Then Enter, pressed at once, cancels.
 * @param {(field: (name: string) => string, progress: (text: string) => void) => Promise<string>} action.run
 */
export function confirm({ title, body, verb, destructive = false, run }) {
  let state = { running: false, progress: "", error: "", spent: false };
  const isOpen = () => dialog.open && shown === form;
  /** @param {Partial<typeof state>} change */
  const update = (change) => {
    state = { ...state, ...change };
    if (isOpen()) render(dialog, view());
  };

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (state.running || state.spent) return;
    const fields = new FormData(/** @type {HTMLFormElement} */ (form));
    update({ running: true, progress: "", error: "" });
    try {
      toast(sentence(await run((name) => String(fields.get(name) ?? ""), (progress) => update({ progress }))));
      if (isOpen()) closeDialog();
    } catch (error) {
      update({ running: false, error: explain(error), spent: error instanceof APIError && error.mayHaveRun });
      if (!isOpen()) toast(explain(error), true);
    }
    refresh();
  }

  const view = () => h("form", { onsubmit },
    h("h2", { id: "dialog-title" }, title),
    h("div.stack", {}, body,
      state.progress && listing(state.progress),
      state.error && h("div", { role: "alert" }, notice("bad", state.error))),
    h("footer", {},
      h("button", { type: "button", autofocus: destructive, onclick: closeDialog }, state.running || state.spent ? "Close" : "Cancel"),
      h(destructive ? "button.danger" : "button.primary", { type: "submit", "aria-disabled": (state.running || state.spent) && "true" },
        state.running && h("i.spinner"), verb)));
  const form = open(view());
}

/**
 * A button for an action. Without the scope it stays in place and in the tab order, and says why it does nothing.
 * @param {string} verb
 * @param {string} subject Completes the accessible name.
 * @param {() => void} onclick
 */
export function actionButton(verb, subject, onclick, scope = "admin") {
  const refusal = !may(scope) && `This needs the scope ${scope}.`;
  return h("button", {
    "aria-label": `${verb} ${subject}`,
    "aria-disabled": refusal && "true",
    title: refusal,
    onclick: refusal ? () => toast(refusal, true) : onclick,
  }, verb);
}

/**
 * A set of radio buttons, of which the first is chosen.
 * @param {string} name
 * @param {string} legend
 * @param {[value: string, label: string, detail?: string][]} options
 */
export const choices = (name, legend, options) =>
  h("fieldset", {}, h("legend", {}, legend), options.map(([value, label, detail], i) =>
    h("label.choice", {}, h("input", { type: "radio", name, value, checked: i === 0 }), h("span", {}, label, detail && h("small", {}, detail)))));
