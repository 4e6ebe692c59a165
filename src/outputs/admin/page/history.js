// One group's backlog over lagtap's last half hour, with a mark where each finding began.

/** @import { Finding, Group, Series, Status } from "./api" */

import { arrange, arrangePairs, find, redraw, setLink, setText } from "./dom.js";
import { allFindings } from "./findings.js";
import { clock, commitLabel, count, number, rate, short, title, wholeDuration } from "./format.js";
import { get } from "./live.js";

/** @typedef {[seconds: number, records: number]} Point */

/** lagtap takes a point this often. The line breaks where two are missing. */
const STEP_SECONDS = 10;

/** The chart's height stands for at least this many records, so that a few aren't a cliff. */
const LEAST_TOP = 10;

/** Marks that are closer than this many percent of the width would write over each other. */
const LABEL_WIDTH = 20;

/** @type {{ route: string, at: number, points: Point[] }} */
let loaded = { route: "", at: 0, points: [] };

/**
 * Asks for the history, if a new point is due or it is another group's.
 * @param {Group} group
 * @param {URLSearchParams} selection Of it, only the topics apply.
 * @param {number} now In seconds, by lagtap's clock.
 */
export async function loadHistory({ kafka_cluster: cluster, group }, selection, now) {
  const topics = selection.get("topics");
  const route = `history?${new URLSearchParams({ cluster, group, ...(topics && { topics }) })}`;
  if (route === loaded.route && Math.abs(now - loaded.at) < STEP_SECONDS) return;
  loaded = { route, at: now, points: route === loaded.route ? loaded.points : [] };
  // If it fails, so does the next request for the status, which says so.
  const answer = await get(route).catch(() => undefined);
  if (!answer || route !== loaded.route) return;
  loaded.points = summed(answer.history);
  redraw();
}

/**
 * lagtap takes every topic's point at the same moments.
 * @param {Series[]} topics
 * @returns {Point[]}
 */
export function summed(topics) {
  /** @type {Map<number, number>} */
  const sums = new Map();
  for (const [time, records] of topics.flatMap(({ points }) => points)) {
    sums.set(time, (sums.get(time) ?? 0) + records);
  }
  return [...sums].sort(([a], [b]) => a - b);
}

/**
 * @param {Group} group
 * @param {Status} status
 */
export function drawHistory(group, status) {
  const { usual_interval_seconds: usual, needed_consumers: needed } = group;
  arrangePairs(find("#pace"), [
    ["Arriving", rate(group.produce_rate)],
    [commitLabel(group), rate(group.commit_rate)],
    ["Usually commits within", usual === null ? null : wholeDuration(Math.max(1, usual))],
    ["Consumers needed", needed === null ? null : number(needed)],
  ]);

  const [{ points }, now] = [loaded, status.time_seconds];
  const start = points[0]?.[0] ?? now;
  find("#chart").hidden = points.length < 2;
  find("#no-history").hidden = points.length >= 2;
  if (points.length < 2) return;
  const top = Math.max(LEAST_TOP, ...points.map(([, records]) => records));
  const x = (/** @type {number} */ time) => Math.min(100, (100 * (time - start)) / (now - start));
  const steps = points.map(([time, records], index) => {
    const follows = time - (points[index - 1]?.[0] ?? -Infinity) < 3 * STEP_SECONDS;
    return `${follows ? "L" : "M"}${x(time).toFixed(2)},${(100 - (100 * records) / top).toFixed(2)}`;
  });
  find("#plot path").setAttribute("d", steps.join(""));
  const [first, last] = [points[0]?.[1] ?? null, points.at(-1)?.[1] ?? null];
  find("#plot svg").ariaLabel = `The backlog went from ${number(first)} to ${number(last)}`;
  setText(find("#chart-top"), top < 1e8 ? count(top, "record") : `${short(top)} records`);
  setText(find("#chart-start"), clock(start, now));
  setText(find("#chart-end"), clock(now, now));
  drawMarks(allFindings(status), x, now);
}

/**
 * @param {Finding[]} findings
 * @param {(time: number) => number} x In percent of the chart's width.
 * @param {number} now
 */
function drawMarks(findings, x, now) {
  const placed = findings.map((finding) => ({ finding, time: Date.parse(finding.since) / 1000 }));
  // A finding can begin before its group's first point is taken.
  const inView = placed.filter(({ time }) => x(time + 2 * STEP_SECONDS) >= 0);
  inView.sort((a, b) => a.time - b.time);
  const marks = inView.map(({ finding, time }, index) => ({
    key: finding.id,
    create: () => document.createElement("a"),
    update: (/** @type {HTMLElement} */ mark) => {
      const isCrowded = x(time) - x(inView[index - 1]?.time ?? -Infinity) < LABEL_WIDTH;
      const isLate = x(time) > 50;
      mark.className = `mark ${finding.severity} ${isLate ? "late" : ""}`;
      mark.style.left = isLate ? "" : `${Math.max(0, x(time))}%`;
      mark.style.right = isLate ? `${100 - x(time)}%` : "";
      mark.title = `${title(finding.kind)}, at ${clock(time, now)}`;
      mark.ariaLabel = mark.title;
      setText(mark, isCrowded ? "" : title(finding.kind));
      setLink(mark, { finding: finding.id });
    },
  }));
  arrange(find("#marks"), marks);
}
