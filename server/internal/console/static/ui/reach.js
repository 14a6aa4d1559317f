// For actions that go to one instance or to all.

/** @import { Obeyed } from "../../api" */
import { plural } from "../format.js";
import { choices } from "./dialog.js";

/**
 * Asks where an action applies, if there is a choice. The field "instance" is empty for all.
 * @param {string} instance
 * @param {readonly {instance: string}[]} rows
 */
export const whereField = (instance, rows) =>
  rows.some((row) => row.instance !== instance) && choices("instance", "Where", [["", "On every instance"], [instance, `Only on ${instance}`]]);

/**
 * @param {string} done
 * @param {Obeyed} answer
 */
export const reached = (done, { instances, missed }) =>
  `${done} on ${instances.length === 1 ? instances[0] : plural(instances.length, "instance")}${missed.length ? `, but not on ${missed.join(", ")}, which is down` : ""}`;
