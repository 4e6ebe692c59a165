// Ranks, groups and filters what the API gives. It touches no document.

/** @import { Figure, Finding, Place, Row, Status } from "./api" */

/**
 * The offsets from the last commit to the log end, in the order that they lie there.
 * @typedef {{ deleted: number, uncommitted: number, unfetched: number, unknown: number }} Parts
 */

/**
 * A partition, or the sum of several.
 * @typedef {object} Line
 * @property {string} key
 * @property {Parts} parts
 * @property {Figure} lag
 * @property {Figure} backlog
 * @property {Figure} seconds
 * @property {boolean} isLowerBound
 * @property {Finding[]} findings Those that call for attention, the gravest first.
 */

/** @typedef {Line & { row: Row }} Partition */
/** @typedef {Line & { name: string, cluster: string, partitions: Partition[] }} Group */
/** @typedef {{ group: string, topic: string, troubled: boolean }} Filter */

export const PARTS = /** @type {const} */ (["deleted", "uncommitted", "unfetched", "unknown"]);

/** An event has no end, so it stays among the current findings for this long. */
const RECENT_SECONDS = 3600;

const GRAVITY = { info: 0, warning: 1, critical: 2 };

/** @param {Place} place */
export function groupName(place) {
  return place.group || `${place.client_id ?? ""} (no group)`.trim();
}

/** @param {Place} place */
export function groupKey(place) {
  return JSON.stringify([place.kafka_cluster, place.group, place.group ? "" : place.client_id]);
}

/** @param {Place} place */
function partitionKey(place) {
  return `${groupKey(place)}${place.topic}/${place.partition}`;
}

/**
 * @param {Finding} finding
 * @param {number} now In seconds, by lagtap's clock.
 */
export function isCurrent(finding, now) {
  if (finding.state !== "event") return finding.state === "open";
  return finding.severity !== "info" && now - Date.parse(finding.time) / 1000 < RECENT_SECONDS;
}

/**
 * Of two that are equally grave, the one about more offsets.
 * @param {Finding} a
 * @param {Finding} b
 */
export function gravestFirst(a, b) {
  const size = (/** @type {Finding} */ { from_offset: from, to_offset: to }) =>
    from === null || to === null ? 0 : to - from;
  return GRAVITY[b.severity] - GRAVITY[a.severity] || size(b) - size(a);
}

/**
 * A deleted offset is also uncommitted or unfetched in the API. Here each is in one part.
 * @param {Row} row
 * @returns {Parts}
 */
export function parts(row) {
  const all = row.lag_offsets ?? (row.uncommitted_offsets ?? 0) + (row.unfetched_offsets ?? 0);
  const deleted = Math.min(all, row.deleted_offsets ?? 0);
  const rest = all - deleted;
  if (row.uncommitted_offsets === null && row.unfetched_offsets === null) {
    return { deleted, uncommitted: 0, unfetched: 0, unknown: rest };
  }
  const unfetched = Math.min(rest, row.unfetched_offsets ?? 0);
  return { deleted, uncommitted: rest - unfetched, unfetched, unknown: 0 };
}

/** @param {Line} line */
export function span(line) {
  return PARTS.reduce((total, part) => total + line.parts[part], 0);
}

/**
 * @param {Status} status
 * @returns {Partition[]}
 */
export function partitions(status) {
  const current = status.findings.filter((finding) => isCurrent(finding, status.time_seconds));
  const findings = groupBy(current.sort(gravestFirst), partitionKey);
  return status.partitions.map((row) => {
    const key = partitionKey(row);
    return {
      key,
      row,
      parts: parts(row),
      lag: row.lag_offsets,
      backlog: row.lag_records,
      seconds: row.lag_seconds,
      isLowerBound: row.lag_seconds_is_lower_bound === 1,
      findings: findings.get(key) ?? [],
    };
  });
}

/**
 * Sums what is known. The longest time lag is a lower bound if any of them could be longer.
 * @param {string} key
 * @param {Line[]} lines
 * @returns {Line}
 */
export function total(key, lines) {
  const parts = { deleted: 0, uncommitted: 0, unfetched: 0, unknown: 0 };
  /** @type {Line} */
  const sum = {
    key,
    parts,
    lag: null,
    backlog: null,
    seconds: null,
    isLowerBound: false,
    findings: [],
  };
  for (const line of lines) {
    for (const part of PARTS) parts[part] += line.parts[part];
    if (line.lag !== null) sum.lag = (sum.lag ?? 0) + line.lag;
    if (line.backlog !== null) sum.backlog = (sum.backlog ?? 0) + line.backlog;
    if (line.seconds !== null) sum.seconds = Math.max(sum.seconds ?? 0, line.seconds);
    sum.isLowerBound ||= line.isLowerBound || (line.seconds === null && span(line) > 0);
    for (const finding of line.findings) sum.findings.push(finding);
  }
  sum.findings.sort(gravestFirst);
  return sum;
}

/**
 * Whether the lags add up to something that the backlog is part of. A group that has never
 * committed has a backlog and no lag.
 * @param {Row[]} rows
 */
export function hasWholeLag(rows) {
  const counted = rows.filter((row) => row.lag_records !== null);
  return counted.length > 0 && counted.every((row) => row.lag_offsets !== null);
}

/**
 * @param {Line} a
 * @param {Line} b
 */
function worstFirst(a, b) {
  const gravity = (/** @type {Line} */ { findings }) =>
    findings[0] ? GRAVITY[findings[0].severity] : -1;
  return gravity(b) - gravity(a) || (b.backlog ?? span(b)) - (a.backlog ?? span(a));
}

/**
 * The groups, and the partitions in each, worst first.
 * @param {Partition[]} all
 * @returns {Group[]}
 */
export function groups(all) {
  const found = [...groupBy(all, ({ row }) => groupKey(row))].map(([key, partitions]) => {
    const [{ row }] = partitions.sort(worstFirst);
    return {
      ...total(key, partitions),
      name: groupName(row),
      cluster: row.kafka_cluster,
      partitions,
    };
  });
  return found.sort(worstFirst);
}

/**
 * @param {Filter} filter
 * @returns {(place: Place) => boolean}
 */
export function matcher(filter) {
  const group = filter.group.trim().toLowerCase();
  const topic = filter.topic.trim().toLowerCase();
  return (place) =>
    groupName(place).toLowerCase().includes(group) && place.topic.toLowerCase().includes(topic);
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => string} keyOf
 */
export function groupBy(items, keyOf) {
  /** @type {Map<string, [T, ...T[]]>} */
  const found = new Map();
  for (const item of items) {
    const key = keyOf(item);
    const others = found.get(key);
    if (others) others.push(item);
    else found.set(key, [item]);
  }
  return found;
}
