// The table: a line for each group, and under it one for each partition.

/** @import { Row } from "./api" */
/** @import { Child } from "./dom.js" */
/** @import { Group, Line, Partition } from "./model.js" */

import { arrange, arrangeTexts, find, fromTemplate, Pager, redraw, setText } from "./dom.js";
import {
  bytes,
  count,
  duration,
  number,
  short,
  timeLag,
  title,
  UNKNOWN,
  visible,
} from "./format.js";
import { curve } from "./history.js";
import { groupBy, PARTS, span } from "./model.js";

/** Three missed rounds of probes, at the default interval. */
const STALE_SECONDS = 30;

/** A bar is full only at this lag or more, so that a few offsets never look like a lot. */
const LEAST_SCALE = 10_000;

/** Past this, each group starts with only its worst partitions. */
const MANY_GROUPS = 8;

const PART_NAMES = {
  deleted: "deleted",
  uncommitted: "delivered, not committed",
  unfetched: "not fetched",
  unknown: "waiting, position not seen",
};

const groupPager = new Pager(25, 50);

/** @type {Map<string, Pager>} */
const partitionPagers = new Map();

/** The groups that are folded, and the partitions that are unfolded. */
const toggled = new Set();

/** @typedef {{ scale: number, now: number, showsClusters: boolean }} Context */
/** @typedef {{ className: string, label: string, note: string }} Look */

/**
 * @param {Group[]} groups
 * @param {number} now In seconds, by lagtap's clock.
 */
export function drawGroups(groups, now) {
  const scale = groups.reduce((most, group) => Math.max(most, span(group)), LEAST_SCALE);
  const showsClusters = groups.some((group) => group.cluster !== groups[0]?.cluster);
  const bodies = groups.slice(0, groupPager.most).map((group) => ({
    key: group.key,
    create: () => document.createElement("tbody"),
    update: (/** @type {HTMLElement} */ body) => {
      arrange(body, groupRows(group, groups.length, { scale, now, showsClusters }));
    },
  }));
  find("#partitions").hidden = groups.length === 0;
  find("#legend-unknown").hidden = !groups.some((group) => group.parts.unknown > 0);
  arrange(find("#table"), bodies);
  groupPager.offer(find("#more-groups"), groups.length, "groups");
}

/**
 * @param {Group} group
 * @param {number} groupCount
 * @param {Context} context
 * @returns {Child[]}
 */
function groupRows(group, groupCount, context) {
  const isOpen = !toggled.has(group.key);
  const cluster = context.showsClusters ? ` on ${group.cluster}` : "";
  const [first, second] = group.partitions;
  if (first && !second) {
    const note = `${first.row.topic}/${first.row.partition}${cluster}`;
    return partitionRows(first, { className: "group", label: group.name, note }, context);
  }
  const note = count(group.partitions.length, "partition") + cluster;
  const heading = lineRow(group, { className: "group", label: group.name, note, isOpen }, context);
  if (!isOpen) return [heading];

  const pager = partitionPagers.get(group.key) ?? new Pager(groupCount > MANY_GROUPS ? 2 : 8, 100);
  partitionPagers.set(group.key, pager);
  if (groupCount === 1) pager.most = Math.max(pager.most, 50);
  const rows = group.partitions.slice(0, pager.most).flatMap((one) => {
    const look = { className: "partition", label: one.row.topic, note: `/${one.row.partition}` };
    return partitionRows(one, look, context);
  });
  if (group.partitions.length > pager.most) {
    rows.push({
      key: "more",
      create: () => fromTemplate("more-rows"),
      update: (row) => pager.offer(find("button", row), group.partitions.length, "partitions"),
    });
  }
  return [heading, ...rows];
}

/**
 * @param {Partition} partition
 * @param {Look} look
 * @param {Context} context
 * @returns {Child[]}
 */
function partitionRows(partition, look, context) {
  const { key, row } = partition;
  const isOpen = toggled.has(key);
  const line = lineRow(partition, { ...look, isOpen }, context);
  if (!isOpen) return [line];
  const update = (/** @type {HTMLElement} */ element) => {
    arrange(find("dl", element), facts(row, context.now).map(fact));
  };
  return [line, { key: `facts ${key}`, create: () => fromTemplate("facts"), update }];
}

/**
 * @param {Group | Partition} line
 * @param {Look & { isOpen: boolean }} look
 * @param {Context} context
 * @returns {Child}
 */
function lineRow(line, look, context) {
  const create = () => {
    const row = fromTemplate("line");
    const { key } = line;
    row.onclick = (event) => {
      // A drag that selects a figure ends in a click too.
      if (event.detail > 0 && getSelection()?.isCollapsed === false) return;
      if (!toggled.delete(key)) toggled.add(key);
      redraw();
    };
    return row;
  };
  const update = (/** @type {HTMLElement} */ row) => {
    row.className = look.className;
    find("button", row).ariaExpanded = String(look.isOpen);
    find("button", row).title = visible(`${look.label} ${look.note}`);
    setText(find(".label", row), look.label);
    setText(find(".note", row), look.note);
    drawBar(find(".bar", row), line, context.scale);
    setText(find(".lag", row), short(line.lag));
    setText(find(".backlog", row), short(line.backlog));
    setText(find(".time", row), timeLag(line.seconds, line.isLowerBound));
    find(".time", row).classList.toggle("bound", line.isLowerBound);
    drawHistory(find(".history svg", row), line.key);
    arrangeTexts(find(".state", row), "span", states(line));
  };
  return { key: line.key, create, update };
}

/**
 * @param {HTMLElement} bar
 * @param {Line} line
 * @param {number} scale
 */
function drawBar(bar, line, scale) {
  bar.style.width = `${(100 * Math.log1p(span(line))) / Math.log1p(scale)}%`;
  for (const part of PARTS) {
    const element = find(`.${part}`, bar);
    element.hidden = line.parts[part] === 0;
    element.style.flexGrow = String((1000 * line.parts[part]) / Math.max(1, span(line)));
  }
  const shown = PARTS.filter((part) => line.parts[part] > 0);
  const words = shown.map((part) => `${number(line.parts[part])} ${PART_NAMES[part]}`).join("; ");
  bar.title = words;
  bar.ariaLabel = words || "No lag seen";
}

/**
 * @param {Element} chart
 * @param {string} key
 */
function drawHistory(chart, key) {
  const found = curve(key);
  find("polyline", chart).setAttribute("points", found?.points ?? "");
  find("polygon", chart).setAttribute("points", found ? `0,20 ${found.points} 100,20` : "");
  chart.ariaLabel = found
    ? `Backlog went from ${number(found.first)} to ${number(found.last)} in ${duration(found.seconds)}`
    : "No history yet";
}

/** @param {Group | Partition} line */
function states(line) {
  const kinds = [...groupBy(line.findings, (finding) => finding.kind).values()];
  const chips = kinds.map(([{ kind, severity }]) => ({ text: title(kind), className: severity }));
  const rows = "row" in line ? [line.row] : line.partitions.map(({ row }) => row);
  const age = rows.reduce(
    (least, row) => Math.min(least, row.watermark_age_seconds ?? 0),
    Infinity,
  );
  const plain = [];
  if (rows.every((row) => row.consumer === "gone")) plain.push("No consumer");
  if (rows.every((row) => row.paused === 1)) plain.push("Paused");
  if (age >= STALE_SECONDS) plain.push(`Log end read ${duration(age)} ago`);
  const all = [...chips, ...plain.map((text) => ({ text, className: "plain" }))];
  const isCaughtUp = rows.every(
    (row) => (row.group ? row.lag_records : row.unfetched_offsets) === 0,
  );
  return all.length === 0 && isCaughtUp ? [{ text: "Caught up", className: "fine" }] : all;
}

/**
 * @param {Row} row
 * @param {number} now
 * @returns {[string, string][]}
 */
function facts(row, now) {
  const committed = row.last_commit_timestamp_seconds;
  const headroom = row.deleted_offsets ? null : row.retention_headroom_seconds;
  /** @type {[string, string | null][]} */
  const all = [
    ["Committed offset", number(row.committed_offset)],
    ["Position", number(row.position_offset)],
    ["Log start", number(row.log_start_offset)],
    ["Last stable offset", number(row.last_stable_offset)],
    ["Log end", number(row.log_end_offset)],
    ["Lag", number(row.lag_offsets)],
    ["Deleted", number(row.deleted_offsets)],
    ["Uncommitted", number(row.uncommitted_offsets)],
    ["Unfetched", number(row.unfetched_offsets)],
    ["Backlog", number(row.lag_records)],
    ["Backlog size", row.lag_bytes === null ? UNKNOWN : `about ${bytes(row.lag_bytes)}`],
    ["Last commit", committed === null ? UNKNOWN : `${duration(now - committed)} ago`],
    ["Retention reaches the commit", headroom === null ? null : `in about ${duration(headroom)}`],
    ["Compaction", row.compaction_detected ? "took the committed record" : null],
    ["Client id", row.client_id],
    ["Host", row.member_host],
    ["Member", row.member_id],
  ];
  return all.flatMap(([name, value]) => (value ? [[name, value]] : []));
}

/**
 * @param {[string, string]} pair
 * @returns {Child}
 */
function fact([name, value]) {
  const update = (/** @type {HTMLElement} */ element) => {
    setText(find("dt", element), name);
    setText(find("dd", element), value);
  };
  return { key: name, create: () => fromTemplate("fact"), update };
}
