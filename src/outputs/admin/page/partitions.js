// The partitions of one group, worst first. Each opens to show its offsets.

/** @import { Group, Row, Status } from "./api" */
/** @import { Child } from "./dom.js" */

import { arrangePairs, arrangeRanked, find, fromTemplate, Pager, redraw, setText } from "./dom.js";
import {
  ago,
  bytes,
  clock,
  commitLabel,
  duration,
  number,
  rate,
  short,
  timeLag,
  UNKNOWN,
} from "./format.js";
import { drawBadge, STATES } from "./states.js";

/** A bar is full only at this lag or more, so that a few offsets never look like a lot. */
const LEAST_SCALE = 10_000;

/** In the order that they lie between the last commit and the log end. */
const PART_NAMES = {
  deleted: "deleted",
  uncommitted: "delivered, not committed",
  unfetched: "not fetched",
  unknown: "waiting, position not seen",
};

/** @typedef {keyof typeof PART_NAMES} Part */

const PARTS = /** @type {Part[]} */ (Object.keys(PART_NAMES));

export const partitionPager = new Pager(25, 100);

/** The partitions that the reader has opened. */
const opened = new Set();

/** @param {Row} row */
function span(row) {
  const seen = (row.uncommitted_offsets ?? 0) + (row.unfetched_offsets ?? 0);
  // A share group has only a backlog.
  return row.lag_offsets ?? (seen || (row.lag_records ?? 0));
}

/**
 * A deleted offset is also uncommitted or unfetched in the API. Here each is in one part.
 * @param {Row} row
 * @returns {Record<Part, number>}
 */
export function parts(row) {
  const deleted = Math.min(span(row), row.deleted_offsets ?? 0);
  const rest = span(row) - deleted;
  if (row.uncommitted_offsets === null && row.unfetched_offsets === null) {
    return { deleted, uncommitted: 0, unfetched: 0, unknown: rest };
  }
  const unfetched = Math.min(rest, row.unfetched_offsets ?? 0);
  return { deleted, uncommitted: rest - unfetched, unfetched, unknown: 0 };
}

/**
 * @param {Group} group
 * @param {Status} status
 */
export function drawPartitions(group, { partitions, matched, time_seconds: now }) {
  const scale = partitions.reduce((most, row) => Math.max(most, span(row)), LEAST_SCALE);
  find("#partitions").hidden = partitions.length === 0;
  for (const part of PARTS) {
    find(`.legend li:has(.${part})`).hidden = !partitions.some((row) => parts(row)[part] > 0);
  }
  const rows = partitions.flatMap((row) => partitionRows(row, group, scale, now));
  arrangeRanked(find("#partitions tbody"), rows);
  partitionPager.offer(
    find("#partitions .more"),
    partitions.length,
    matched.partitions,
    "partitions",
  );
}

/**
 * @param {Row} row
 * @param {Group} group
 * @param {number} scale
 * @param {number} now In seconds, by lagtap's clock.
 * @returns {Child[]}
 */
function partitionRows(row, group, scale, now) {
  // Readers without a group may share a partition.
  const key = `${row.topic}/${row.partition} ${row.group ? "" : row.client_id}`;
  const create = () => {
    const element = fromTemplate("partition");
    element.onclick = (event) => {
      // A drag that selects a figure ends in a click too.
      if (event.detail > 0 && getSelection()?.isCollapsed === false) return;
      if (!opened.delete(key)) opened.add(key);
      redraw();
    };
    return element;
  };
  const update = (/** @type {HTMLElement} */ element) => {
    const [words, tone] = STATES[row.state];
    find("button", element).ariaExpanded = String(opened.has(key));
    setText(find("button", element), `${row.topic}/${row.partition}`);
    setText(find(".holder", element), row.client_id ?? UNKNOWN);
    drawBar(find(".bar", element), row, scale);
    setText(find(".lag", element), short(row.lag_offsets));
    setText(find(".backlog", element), short(row.lag_records));
    setText(find(".time", element), timeLag(row.lag_seconds, row.lag_seconds_is_lower_bound === 1));
    drawBadge(find(".badge", element), row.stale ? [`${words}, stale`, "warning"] : [words, tone]);
  };
  const offsets = {
    key: `${key} offsets`,
    after: key,
    create: () => fromTemplate("facts"),
    update: (/** @type {HTMLElement} */ it) => arrangePairs(find("dl", it), facts(row, group, now)),
  };
  return [{ key, create, update }, ...(opened.has(key) ? [offsets] : [])];
}

/**
 * @param {HTMLElement} bar
 * @param {Row} row
 * @param {number} scale
 */
function drawBar(bar, row, scale) {
  const sizes = parts(row);
  bar.style.width = `${(100 * Math.log1p(span(row))) / Math.log1p(scale)}%`;
  for (const part of PARTS) {
    const element = find(`.${part}`, bar);
    element.hidden = sizes[part] === 0;
    element.style.flexGrow = String((1000 * sizes[part]) / Math.max(1, span(row)));
  }
  const shown = PARTS.filter((part) => sizes[part] > 0);
  const words = shown.map((part) => `${number(sizes[part])} ${PART_NAMES[part]}`).join("; ");
  bar.title = words;
  bar.ariaLabel = words || "No lag seen";
}

/**
 * @param {Row} row
 * @param {Group} group
 * @param {number} now
 * @returns {[string, string | null][]}
 */
function facts(row, group, now) {
  const committed = row.last_commit_timestamp_seconds;
  const headroom = row.deleted_offsets ? null : row.retention_headroom_seconds;
  return [
    ["In this state since", clock(row.state_since_seconds, now)],
    ["Committed offset", number(row.committed_offset)],
    ["Position", number(row.position_offset)],
    ["Log start", number(row.log_start_offset)],
    ["Last stable offset", number(row.last_stable_offset)],
    ["Log end", number(row.log_end_offset)],
    ["Deleted", number(row.deleted_offsets)],
    ["Uncommitted", number(row.uncommitted_offsets)],
    ["Unfetched", number(row.unfetched_offsets)],
    ["Held by a transaction", row.held_offsets ? number(row.held_offsets) : null],
    ["Backlog size", row.lag_bytes === null ? UNKNOWN : `about ${bytes(row.lag_bytes)}`],
    [
      "Oldest unfetched",
      timeLag(row.unfetched_seconds, row.unfetched_seconds_is_lower_bound === 1),
    ],
    ["Produced", rate(row.produce_rate)],
    [commitLabel(group), rate(row.commit_rate)],
    [
      "Caught up",
      row.catch_up_seconds === null ? null : `in about ${duration(row.catch_up_seconds)}`,
    ],
    ["Last commit", committed === null ? UNKNOWN : ago(committed, now)],
    [
      "Log end read",
      row.watermark_age_seconds === null ? UNKNOWN : ago(0, row.watermark_age_seconds),
    ],
    ["Retention reaches the commit", headroom === null ? null : `in about ${duration(headroom)}`],
    ["Compaction", row.compaction_detected ? "took the committed record" : null],
    ["Host", row.member_host],
    ["Member id", row.member_id],
  ];
}
