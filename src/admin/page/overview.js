// The heading, the totals, and what to do when there is nothing to show.

/** @import { Status } from "./api" */
/** @import { Group } from "./model.js" */

import { arrangeTexts, find, setText } from "./dom.js";
import { count, number, timeLag } from "./format.js";
import { isCurrent, total } from "./model.js";

/**
 * @param {Status} status
 * @param {Group[]} groups All of them, whatever the filters say.
 */
export function drawOverview(status, groups) {
  setText(find("#route"), route(status));
  const texts = cautions(status).map((text) => ({ text, className: "caution" }));
  arrangeTexts(find("#cautions"), "p", texts);

  const isEmpty = groups.length === 0 && status.findings.length === 0;
  find("#empty").hidden = !isEmpty;
  find("#content").hidden = isEmpty;
  const { heading, text, code = "" } = nextStep(status);
  setText(find("#empty-title"), heading);
  setText(find("#empty-text"), text);
  setText(find("#empty-code"), code);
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
 * What lagtap can't see.
 * @param {Status} status
 */
function cautions({ unobserved_connections, unattributed_partitions, limits_passed }) {
  const all = Object.entries(limits_passed)
    .filter(([, times]) => times > 0)
    .map(
      ([option]) =>
        `The limit --${option.replace(/^-+/, "")} was reached, so figures may be missing.`,
    );
  if (unobserved_connections > 0) {
    const unread = count(unobserved_connections, "connection");
    all.push(`lagtap is blind to ${unread}: TLS in intercept mode, or something that isn't Kafka.`);
  }
  if (unattributed_partitions > 0) {
    const unsure = count(unattributed_partitions, "partition");
    all.push(
      `For ${unsure}, the traffic doesn't say which group is fetching. A distinct client.id for each consumer settles it.`,
    );
  }
  return all;
}

/**
 * @param {Status} status
 * @returns {{ heading: string, text: string, code?: string }}
 */
function nextStep(status) {
  const checkLog = "Check --upstream and the TLS and SASL options. lagtap's log has the cause.";
  if (status.mode === "watch") {
    if (status.probes_ok === 0)
      return { heading: "The cluster hasn't answered yet", text: checkLog };
    const text =
      "A group appears once it has committed an offset. If there are such groups, check --groups, --topics and lagtap's ACLs.";
    return { heading: "No groups yet", text };
  }
  if (status.requests > 0) {
    const text =
      "Clients have connected, but none has consumed. If one has, check --groups and --topics.";
    return { heading: "No consumers yet", text };
  }
  if (Object.values(status.connection_errors).some((times) => times > 0)) {
    return { heading: "Clients connect, but nothing gets through", text: checkLog };
  }
  if (status.bootstrap) {
    const text = "Point a consumer at lagtap and restart it. No other setting changes.";
    return { heading: "No traffic yet", text, code: `bootstrap.servers=${status.bootstrap}` };
  }
  return {
    heading: "No traffic yet",
    text: "Redirect the brokers' ports to lagtap, with the user id that it runs as. Then restart the consumer.",
    code: `lagtap intercept install --intercept-listen ${status.intercept_listen} --ports 9092 --uid UID`,
  };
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
  drawTotal("backlog", number(all.backlog), `records, of ${number(all.lag)} offsets of lag`);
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
