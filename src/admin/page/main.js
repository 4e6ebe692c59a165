// Asks lagtap for its status again and again, and draws it through the filters.

/** @import { Status } from "./api" */
/** @import { Filter, Group, Partition } from "./model.js" */

import { find, setText } from "./dom.js";
import { drawFindings } from "./findings.js";
import { count, number } from "./format.js";
import { drawGroups } from "./groups.js";
import { record } from "./history.js";
import * as model from "./model.js";
import { drawOverview } from "./overview.js";

const REFRESH_MS = 2000;
const PATIENCE_MS = 30_000;

/** The pause after an answer is at least this many times as long as the answer took. */
const REST = 4;

const input = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (find(`#${id}`));
const inputs = { group: input("group"), topic: input("topic"), troubled: input("troubled") };

/** @type {{ status: Status, partitions: Partition[], groups: Group[] } | undefined} */
let latest;
let isPaused = false;

async function refresh() {
  const started = performance.now();
  let rest = REFRESH_MS;
  try {
    if (!isPaused && (!document.hidden || !latest)) await load();
    rest = Math.max(rest, REST * (performance.now() - started));
  } catch (error) {
    console.warn(error);
    const when = latest && new Date(latest.status.time_seconds * 1000).toLocaleTimeString();
    showOutage(
      `lagtap doesn't answer. ${when ? `These figures are from ${when}. ` : ""}Trying again…`,
    );
  }
  setTimeout(refresh, rest);
}

async function load() {
  const answer = await fetch("api/v1/status", { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!answer.ok) throw new Error(`status ${answer.status}`);
  /** @type {Status} */
  const status = await answer.json();
  if (isPaused) return;
  const partitions = model.partitions(status);
  latest = { status, partitions, groups: model.groups(partitions) };
  record([...partitions, ...latest.groups], status.time_seconds);
  showOutage("");
  drawOverview(status, latest.groups);
  draw();
}

/** @param {string} message Empty if there is none. */
function showOutage(message) {
  setText(find("#offline"), message);
  find("#offline").hidden = !message;
  document.body.classList.toggle("offline", Boolean(message));
  drawPause();
}

function drawPause() {
  const state = document.body.classList.contains("offline") ? "Offline" : "Live";
  setText(find("#pause"), isPaused ? "Paused" : state);
  find("#pause").ariaPressed = String(isPaused);
}

function draw() {
  if (!latest) return;
  const { status, partitions } = latest;
  const wanted = filter();
  const matches = model.matcher(wanted);
  const shown = partitions.filter(
    (one) => matches(one.row) && (!wanted.troubled || one.findings.length > 0),
  );
  const findings = status.findings.filter(matches);
  const isWhole = shown.length === partitions.length;

  // An element that is moved loses the focus.
  const focused = document.activeElement;
  drawFindings(findings, status.time_seconds);
  drawGroups(isWhole ? latest.groups : narrowed(shown, latest.groups), status.time_seconds);
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
  find("#no-match").hidden = shown.length > 0 || findings.length > 0;
  const share = `${number(shown.length)} of ${count(partitions.length, "partition")}`;
  setText(find("#matches"), isWhole ? "" : share);
}

/**
 * A group that has lost partitions to the filter gets another key, and so not the whole's history.
 * @param {Partition[]} shown
 * @param {Group[]} whole
 */
function narrowed(shown, whole) {
  const sizes = new Map(whole.map((group) => [group.key, group.partitions.length]));
  return model.groups(shown).map((group) => {
    const isWhole = sizes.get(group.key) === group.partitions.length;
    return isWhole ? group : { ...group, key: `part of ${group.key}` };
  });
}

/** @returns {Filter} */
function filter() {
  return {
    group: inputs.group.value,
    topic: inputs.topic.value,
    troubled: inputs.troubled.checked,
  };
}

// The filters are in the address, so that an alert or a colleague can link to them.
function readAddress() {
  const query = new URLSearchParams(location.search);
  inputs.group.value = query.get("group") ?? "";
  inputs.topic.value = query.get("topic") ?? "";
  inputs.troubled.checked = query.has("troubled");
}

function onFilter() {
  draw();
  const given = Object.entries(filter()).filter(([, value]) => value);
  const address = new URL(location.href);
  address.search = String(new URLSearchParams(given.map(([name, value]) => [name, String(value)])));
  history.replaceState(null, "", address);
}

find("#filters").addEventListener("input", onFilter);
find("#pause").addEventListener("click", () => {
  isPaused = !isPaused;
  drawPause();
});
document.addEventListener("redraw", draw);
document.addEventListener("keydown", (event) => {
  const isTyping = event.target === inputs.group || event.target === inputs.topic;
  if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  inputs.group.focus();
});
readAddress();
refresh();
