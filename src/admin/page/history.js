// The recent backlog of each line. The page keeps it, so that lagtap spends nothing on it.

/** @import { Line } from "./model.js" */

const KEPT_SECONDS = 180;

/** @type {Map<string, { times: number[], values: number[] }>} */
let series = new Map();

/**
 * Lines that are absent are forgotten.
 * @param {Line[]} lines
 * @param {number} now In seconds.
 */
export function record(lines, now) {
  const before = series;
  series = new Map();
  for (const line of lines) {
    if (line.backlog === null) continue;
    const one = before.get(line.key) ?? { times: [], values: [] };
    one.times.push(now);
    one.values.push(line.backlog);
    const expired = one.times.findIndex((time) => now - time <= KEPT_SECONDS);
    one.times.splice(0, expired);
    one.values.splice(0, expired);
    series.set(line.key, one);
  }
}

/**
 * Points in a box of 100 by 20 whose floor is 0, with the figures at each end.
 * @param {string} key
 */
export function curve(key) {
  const { times, values } = series.get(key) ?? { times: [], values: [] };
  const start = times[0] ?? 0;
  const seconds = (times.at(-1) ?? 0) - start;
  if (seconds <= 0) return null;
  const highest = Math.max(1, ...values);
  const points = values.map((value, index) => {
    const x = (100 * ((times[index] ?? 0) - start)) / seconds;
    return `${x.toFixed(1)},${(19 - (18 * value) / highest).toFixed(1)}`;
  });
  return { points: points.join(" "), seconds, first: values[0] ?? 0, last: values.at(-1) ?? 0 };
}
