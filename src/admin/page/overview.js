// The heading, the totals, and what to do when there is nothing to show.

/** @import { Status } from "./api" */
/** @import { Group } from "./model.js" */

import { arrangeTexts, find, setText } from "./dom.js";
import { count, number, short, timeLag } from "./format.js";
import { hasWholeLag, isCurrent, total } from "./model.js";

/**
 * @param {Status} status
 * @param {Group[]} groups All of them, whatever the filters say.
 */
export function drawOverview(status, groups) {
  setText(find("#route"), route(status));
  const texts = status.cautions.map((text) => ({ text, className: "caution" }));
  arrangeTexts(find("#cautions"), "p", texts);

  const isEmpty = groups.length === 0 && status.findings.length === 0;
  find("#empty").hidden = !isEmpty;
  find("#content").hidden = isEmpty;
  const { heading = "", text = "", code } = status.next_step ?? {};
  setText(find("#empty-title"), heading);
  setText(find("#empty-text"), text);
  setText(find("#empty-code"), code ?? "");
  drawTotals(status, groups);
}

/** @param {Status} status */
function route({ mode, version, upstream, bootstrap, intercept_listen, connections }) {
  const cluster = upstream.join(", ");
  const parts = [
    mode === "watch" && `watching ${cluster}`,
    bootstrap && `${bootstrap} → ${cluster}`,
    intercept_listen && `intercepting on ${intercept_listen}`,
    mode !== "watch" && count(connections, "connection"),
    `v${version}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/**
 * @param {Status} status
 * @param {Group[]} groups
 */
function drawTotals(status, groups) {
  const current = status.findings.filter((finding) => isCurrent(finding, status.time_seconds));
  const critical = current.filter((finding) => finding.severity === "critical").length;
  const grades = [
    critical > 0 && `${number(critical)} critical`,
    current.length > critical && count(current.length - critical, "warning"),
  ];
  const graded = grades.filter(Boolean).join(", ") || "nothing calls for attention";
  drawTotal("findings", current.length > 0 ? number(current.length) : "None", graded);
  find("#total-findings").className = critical ? "critical" : current.length ? "warning" : "fine";
  document.title = current.length > 0 ? `(${current.length}) lagtap` : "lagtap";

  const all = total("all", groups);
  const ofLag = hasWholeLag(status.partitions) ? `, of ${short(all.lag)} offsets of lag` : "";
  drawTotal("backlog", short(all.backlog), `records${ofLag}`);
  const slowest = all.seconds ? groups.find((group) => group.seconds === all.seconds) : undefined;
  drawTotal("time", timeLag(all.seconds, all.isLowerBound), slowest?.name ?? "");
  drawTotal("groups", number(groups.length), `on ${count(status.partitions.length, "partition")}`);
}

/**
 * @param {string} name
 * @param {string} figure
 * @param {string} note
 */
function drawTotal(name, figure, note) {
  setText(find(`#total-${name} .figure`), figure);
  setText(find(`#total-${name} .note`), note);
}
