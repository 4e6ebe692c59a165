// The page's arithmetic. How it looks and behaves in a browser is part of `make test-deploy`.

/** @import { Finding, Row, Status } from "../../src/admin/page/api" */

import assert from "node:assert/strict";
import { test } from "node:test";
import { duration, visible } from "../../src/admin/page/format.js";
import { curve, record } from "../../src/admin/page/history.js";
import {
  gravestFirst,
  groups,
  hasWholeLag,
  partitions,
  parts,
} from "../../src/admin/page/model.js";

const NOW = Date.parse("2030-01-01T12:00:00Z") / 1000;
const PLACE = { kafka_cluster: "main", group: "g", topic: "t", partition: 0, client_id: null };

/** @param {Partial<Row>} figures */
function row(figures) {
  const unknown = { lag_offsets: null, lag_records: null, lag_seconds: null };
  const unseen = { deleted_offsets: null, uncommitted_offsets: null, unfetched_offsets: null };
  return /** @type {Row} */ ({ ...PLACE, ...unknown, ...unseen, ...figures });
}

/**
 * @param {Partial<Row>[]} rows
 * @param {Partial<Finding>[]} findings
 */
function ranked(rows, findings = []) {
  const all = findings.map((finding) => ({ ...PLACE, ...finding }));
  const status = { time_seconds: NOW, partitions: rows.map(row), findings: all };
  return groups(partitions(/** @type {Status} */ (status)));
}

test("each offset from the commit to the log end is in one part of the bar", () => {
  /** @typedef {number | null} N */
  /** @type {[string, [N, N, N, N], number[]][]} */
  const cases = [
    ["read past the log start", [900, 100, 600, 300], [100, 500, 300, 0]],
    ["deleted before it was read", [900, 400, 100, 800], [400, 0, 500, 0]],
    ["no position", [900, 100, null, null], [100, 0, 0, 800]],
    ["no commit", [null, null, 40, 60], [0, 40, 60, 0]],
    ["committed past the position", [10, 0, 0, 50], [0, 0, 10, 0]],
  ];
  for (const [name, [lag, deleted, uncommitted, unfetched], expected] of cases) {
    const found = parts(
      row({
        lag_offsets: lag,
        deleted_offsets: deleted,
        uncommitted_offsets: uncommitted,
        unfetched_offsets: unfetched,
      }),
    );
    assert.deepEqual(Object.values(found), expected, name);
  }
});

test("a backlog is not set against a lag that leaves out a group with no commit", () => {
  const committed = row({ lag_offsets: 60, lag_records: 60 });
  assert.equal(hasWholeLag([committed, row({ group: "" })]), true);
  assert.equal(hasWholeLag([committed, row({ lag_records: 3100 })]), false);
  assert.equal(hasWholeLag([]), false);
});

test("findings go by severity, and then by the size of their range", () => {
  const all = /** @type {Finding[]} */ ([
    { kind: "no range", severity: "warning", from_offset: null, to_offset: 9000 },
    { kind: "small", severity: "warning", from_offset: 100, to_offset: 103 },
    { kind: "large", severity: "warning", from_offset: 0, to_offset: 50 },
    { kind: "critical", severity: "critical", from_offset: 0, to_offset: 1 },
  ]);
  const kinds = all.sort(gravestFirst).map((finding) => finding.kind);
  assert.deepEqual(kinds, ["critical", "large", "small", "no range"]);
});

test("a current finding outranks any backlog, and an old or resolved one doesn't", () => {
  const backlogs = { big: 9000, old: 5, open: 2, recent: 1, resolved: 7 };
  const found = ranked(
    Object.entries(backlogs).map(([group, lag_records]) => ({ group, lag_records })),
    [
      { group: "old", state: "event", severity: "critical", time: "2030-01-01T10:00:00Z" },
      { group: "open", state: "open", severity: "warning", time: "2029-01-01T00:00:00Z" },
      { group: "recent", state: "event", severity: "critical", time: "2030-01-01T11:50:00Z" },
      { group: "resolved", state: "resolved", severity: "warning", time: "2030-01-01T11:59:00Z" },
    ],
  );
  assert.deepEqual(
    found.map(({ name }) => name),
    ["recent", "open", "big", "resolved", "old"],
  );
});

test("a group's time lag is a lower bound if a partition with lag has none", () => {
  const [group] = ranked([
    { lag_offsets: 5, lag_seconds: 30 },
    { partition: 1, lag_offsets: 2 },
  ]);
  assert.deepEqual(
    [group?.lag, group?.backlog, group?.seconds, group?.isLowerBound],
    [7, null, 30, true],
  );
});

test("history keeps three minutes, and forgets a line that is gone", () => {
  const lines = (/** @type {number} */ lag_records) => ranked([{ lag_records }]);
  const key = lines(0)[0]?.key ?? "";
  for (const seconds of [0, 100, 200, 280]) record(lines(seconds), seconds);
  assert.deepEqual(curve(key), {
    points: "0.0,12.6 55.6,6.1 100.0,1.0",
    seconds: 180,
    first: 100,
    last: 280,
  });
  record([], 281);
  assert.equal(curve(key), null);
});

test("durations round down, and controls in a name are spelt out", () => {
  assert.deepEqual([0.99, 59.9, 3599, 90_000].map(duration), ["0.9s", "59s", "59m 59s", "1d 1h"]);
  assert.equal(visible("a\n\u202eb"), "a\\u000a\\u202eb");
});
