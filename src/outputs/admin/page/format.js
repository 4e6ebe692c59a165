// Figures and names as text.

/** @import { Figure, Group } from "./api" */

export const UNKNOWN = "–";

const WHOLE = new Intl.NumberFormat("en");
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
const DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });
const TIME = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });

/** Controls, and marks that reorder the text around them. */
const ACTIVE = /[\p{Cc}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu;

/** @param {Figure} value */
export function number(value) {
  return value === null ? UNKNOWN : WHOLE.format(value);
}

/**
 * Exact while it fits a column.
 * @param {Figure} value
 */
export function short(value) {
  return value !== null && value >= 1e8 ? COMPACT.format(value) : number(value);
}

/**
 * @param {number} amount
 * @param {string} noun
 */
export function count(amount, noun) {
  return `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/**
 * Rounded down, so that a lower bound stays one.
 * @param {number} seconds
 */
export function duration(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  const [minutes, hours] = [Math.floor(whole / 60), Math.floor(whole / 3600)];
  if (seconds >= 0.1 && seconds < 10) return `${(Math.floor(seconds * 10) / 10).toFixed(1)}s`;
  if (minutes === 0) return `${whole}s`;
  if (hours === 0) return `${minutes}m ${whole % 60}s`;
  if (hours < 24) return `${hours}h ${minutes % 60}m`;
  return `${Math.floor(hours / 24)}d ${hours % 24}h`;
}

/**
 * Without tenths, for a time that is read again each second.
 * @param {number} seconds
 */
export function wholeDuration(seconds) {
  return duration(Math.floor(seconds)).replace(".0", "");
}

/**
 * @param {number} then In seconds since the Unix epoch, as is `now`.
 * @param {number} now
 */
export function ago(then, now) {
  return `${wholeDuration(now - then)} ago`;
}

/**
 * The reader's local time, with the date unless it is today's.
 * @param {number} then In seconds since the Unix epoch, as is `now`.
 * @param {number} now
 */
export function clock(then, now) {
  const date = new Date(then * 1000);
  const isToday = date.toDateString() === new Date(now * 1000).toDateString();
  return `${isToday ? "" : `${DAY.format(date)} `}${TIME.format(date)}`;
}

/** @param {Figure} perSecond */
export function rate(perSecond) {
  return perSecond === null ? UNKNOWN : `${COMPACT.format(perSecond)}/s`;
}

/**
 * @param {Figure} seconds
 * @param {boolean} isLowerBound
 */
export function timeLag(seconds, isLowerBound) {
  return seconds === null ? UNKNOWN : `${isLowerBound ? "≥ " : ""}${duration(seconds)}`;
}

/** @param {number} amount */
export function bytes(amount) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, amount)) / 10));
  return `${(amount / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${units[power]}`;
}

/**
 * Spells out what would be invisible, or would change how its neighbours read.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(ACTIVE, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/**
 * lagtap's sentences have plain digits and UTC, for logs and terminals. Here they match their neighbours.
 * @param {string} sentence
 * @param {number} now In seconds since the Unix epoch.
 */
export function readable(sentence, now) {
  return sentence
    .replace(/(?<= )\d{4,15}(?= (records|offsets|arrive|times))/g, (digits) =>
      number(Number(digits)),
    )
    .replace(/\d{4}-\d\d-\d\dT[\d:]{8}Z/g, (time) => clock(Date.parse(time) / 1000, now));
}

/** @type {Record<string, string>} */
const TITLES = {
  commit_gap: "Reading without committing",
  consumer_stall: "Stalled",
  ghost_lag: "Lag that no longer exists",
  retention_loss: "Deleted before it was read",
  commit_skip: "Skipped records",
  commit_past_end: "Committed past the log end",
  commit_rewind: "Commit went backwards",
  commit_off_by_one: "Commits one offset short",
  commit_rejected: "Commit refused",
  commit_not_owner: "Committed another's partition",
  offset_expired: "Committed offset expired",
  uncommitted_at_exit: "Left without committing",
  start_mismatch: "Started away from its commit",
  external_commit: "Offset moved from outside",
  request_refused: "Refused by the broker",
  transaction_stall: "Behind an open transaction",
  start_skip: "Started past unread records",
  log_truncated: "Log cut short",
  delivery_limit_reached: "Records given up",
  lock_expired: "Not acknowledged in time",
  duplicate_consumer: "Two consumers on one partition",
  join_refused: "Can't join its group",
  rebalance_stuck: "Rebalance stuck",
  rebalance_loop: "Keeps losing its membership",
  redelivery_loop: "Sent the same records again and again",
  topic_missing: "Subscribed to a missing topic",
  backlog_growing: "Falling behind",
  over_lag_target: "Over its lag target",
  commit_jump: "Commit jumped",
};

/** @param {string} kind */
export function title(kind) {
  return TITLES[kind] ?? kind.replaceAll("_", " ");
}

/**
 * What its commit rate is called. A share group has no commits.
 * @param {Group} group
 */
export function commitLabel(group) {
  return group.type === "share" ? "Finished" : "Committed";
}
