// The findings, as one card for each kind, group and topic.

/** @import { Finding } from "./api" */

import { arrange, arrangeTexts, find, fromTemplate, Pager, setText } from "./dom.js";
import { count, duration, number, title } from "./format.js";
import { gravestFirst, groupBy, groupKey, groupName, isCurrent } from "./model.js";

/** Of the findings that share a card. */
const MOST_LISTED = 50;

/** With more cards than one row holds, their advice would push the table off the screen. */
const MOST_UNFOLDED = 2;

const pagers = { current: new Pager(4, 20), past: new Pager(10, 20) };

/**
 * @param {Finding[]} findings Oldest first.
 * @param {number} now In seconds, by lagtap's clock.
 */
export function drawFindings(findings, now) {
  const newest = findings.toReversed();
  const current = newest.filter((finding) => isCurrent(finding, now));
  const past = newest.filter((finding) => !isCurrent(finding, now));
  find("#findings").hidden = findings.length === 0;
  find("#earlier").hidden = past.length === 0;
  setText(find("#earlier-title"), `${number(past.length)} resolved, older or for information`);
  drawCards("current", current.sort(gravestFirst), now);
  drawCards("past", past, now);
}

/**
 * @param {keyof typeof pagers} list
 * @param {Finding[]} findings
 * @param {number} now
 */
function drawCards(list, findings, now) {
  const alike = groupBy(findings, (one) => `${one.kind} ${one.state} ${groupKey(one)}${one.topic}`);
  const areFew = alike.size <= MOST_UNFOLDED;
  const cards = [...alike].slice(0, pagers[list].most).map(([key, findings]) => ({
    key,
    create: () => fromTemplate("card"),
    update: (/** @type {HTMLElement} */ card) => {
      drawCard(card, findings, now);
      // Only on a change, so that the reader's own click stands.
      if (card.hasAttribute("data-few") !== areFew) {
        find(".help", card).toggleAttribute("open", card.toggleAttribute("data-few", areFew));
      }
    },
  }));
  arrange(find(`#${list}`), cards);
  pagers[list].offer(find(`#more-${list}`), alike.size, "findings");
}

/**
 * @param {HTMLElement} card
 * @param {[Finding, ...Finding[]]} findings
 * @param {number} now
 */
function drawCard(card, [first, ...others], now) {
  const grade = first.state === "resolved" ? "resolved" : first.severity;
  card.className = `card panel ${grade}`;
  card.dataset.kind = first.kind;
  setText(find(".badge", card), grade);
  setText(find(".title", card), title(first.kind));
  setText(find(".kind", card), first.kind);
  const age = duration(Math.floor(now - Date.parse(first.time) / 1000)).replace(".0", "");
  setText(find("time", card), first.state === "open" ? `open for ${age}` : `${age} ago`);
  find("time", card).title = first.time;
  setText(find(".where", card), `${groupName(first)} · ${first.topic}/${first.partition}`);
  setText(find(".summary", card), first.summary);
  setText(find(".advice", card), first.advice);

  find(".others", card).hidden = others.length === 0;
  setText(find(".others summary", card), `${count(others.length, "other")} like it on this topic`);
  const listed = others
    .slice(0, MOST_LISTED)
    .map((one) => `Partition ${one.partition}: ${one.summary}`);
  if (others.length > MOST_LISTED) listed.push("The JSON has the rest.");
  arrangeTexts(
    find(".others ul", card),
    "li",
    listed.map((text) => ({ text })),
  );
}
