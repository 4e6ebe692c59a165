// Asks lagtap for what the filters select, and draws it. Where that is one group, its details follow.

/** @import { Status } from "./api" */
/** @import { Filter } from "./filters.js" */

import { find, keepingPlace } from "./dom.js";
import { readFilter, selection, writeFilter } from "./filters.js";
import { drawFindings, drawLinked, findingPager } from "./findings.js";
import { drawGroups, groupPager } from "./groups.js";
import { drawHistory, loadHistory } from "./history.js";
import { follow, refresh } from "./live.js";
import { drawMembers, memberPager } from "./members.js";
import { drawOverview } from "./overview.js";
import { drawPartitions, partitionPager } from "./partitions.js";

const input = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (find(`#${id}`));
const inputs = { group: input("group"), topic: input("topic"), troubled: input("troubled") };
const address = new URLSearchParams(location.search);

/** @type {Status | undefined} */
let latest;

/** It is taken to be one group until an answer says otherwise, so that a link opens in one step. */
let wantsDetails = true;

function request() {
  const query = selection(filter(), address);
  const pagers = { members: memberPager, partitions: partitionPager, findings: findingPager };
  query.set("max_groups", String(groupPager.most));
  for (const [list, { most }] of Object.entries(pagers)) {
    query.set(`max_${list}`, String(wantsDetails ? most : 0));
  }
  return `status?${query}`;
}

/** @param {Status} status */
function show(status) {
  const lacksDetails = status.matched.groups === 1 && !wantsDetails;
  wantsDetails = status.matched.groups === 1 || address.has("finding");
  if (lacksDetails) return refresh();
  latest = status;
  const group = theGroup(status);
  if (group) loadHistory(group, selection(filter(), address), status.time_seconds);
  draw();
}

/** @param {Status} status */
function theGroup({ matched, groups }) {
  return matched.groups === 1 ? groups[0] : undefined;
}

function draw() {
  const status = latest;
  if (!status) return;
  const group = theGroup(status);
  keepingPlace(() => {
    drawOverview(status, selection(filter(), address).size > 0);
    drawLinked(address.get("finding"), status);
    drawGroups(status, inputs.topic.value);
    find("#details").hidden = !group;
    if (!group) return;
    drawHistory(group, status);
    drawMembers(group);
    drawPartitions(group, status);
    drawFindings(group, status, address.get("finding"));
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
  const given = readFilter(address);
  inputs.group.value = given.group;
  inputs.topic.value = given.topic;
  inputs.troubled.checked = given.troubled;
}

function onFilter() {
  address.delete("finding");
  writeFilter(address, filter());
  const url = new URL(location.href);
  url.search = String(address);
  history.replaceState(null, "", url);
  refresh();
}

find("#filters").addEventListener("input", onFilter);
document.addEventListener("redraw", draw);
document.addEventListener("more", refresh);
document.addEventListener("keydown", (event) => {
  const isTyping = event.target === inputs.group || event.target === inputs.topic;
  if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  inputs.group.focus();
});
readAddress();
follow(request, show);
