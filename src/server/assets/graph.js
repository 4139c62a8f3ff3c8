// Draws the commit graph, one small picture a row.
import { svg } from "./dom.js";

const HEIGHT = 40;
const LANE = 16;
const COLOURS = 6;

/** Gives each commit a lane. A lane waits for one commit: the next one on its line. */
function layOut(commits, trunk) {
  const lanes = [trunk];
  const claim = (id) => {
    const free = lanes.indexOf(null);
    const lane = free < 0 ? lanes.length : free;
    lanes[lane] = id;
    return lane;
  };
  return commits.map(({ commit, parents }) => {
    // The trunk's lane is kept for it from the top, but has no line until its first commit.
    const waiting = lanes.map((id, lane) => (lane === 0 && id === trunk ? null : id));
    const lane = lanes.includes(commit) ? lanes.indexOf(commit) : claim(commit);
    const where = (test) => waiting.flatMap((id, other) => (id != null && test(id) ? [other] : []));
    const arriving = where((id) => id === commit);
    const passing = where((id) => id !== commit);
    for (const other of arriving) lanes[other] = null;
    lanes[lane] = parents[0] ?? null;
    const joined = parents.slice(1).map((id) => (passing.find((other) => lanes[other] === id) ?? claim(id)));
    return { lane, arriving, passing, leaving: parents.length ? [lane, ...joined] : [], merge: parents.length > 1 };
  });
}

const x = (lane) => LANE * (lane + 1);
const colour = (lane) => `var(--lane-${lane % COLOURS})`;

function line(fromLane, top, toLane, bottom, lane) {
  const middle = (top + bottom) / 2;
  const d = `M${x(fromLane)} ${top}C${x(fromLane)} ${middle} ${x(toLane)} ${middle} ${x(toLane)} ${bottom}`;
  return svg("path", { d, stroke: colour(lane) });
}

/** One picture for each of `commits`, which come before their parents. `trunk` gets the leftmost lane. */
export function drawGraph(commits, trunk) {
  const rows = layOut(commits, trunk);
  const widest = rows.reduce((most, row) => Math.max(most, row.lane, ...row.passing, ...row.leaving), 0);
  return rows.map(({ lane, arriving, passing, leaving, merge }) =>
    svg("svg", { width: x(widest) + LANE / 2, height: HEIGHT, "aria-hidden": true },
      passing.map((other) => line(other, 0, other, HEIGHT, other)),
      arriving.map((other) => line(other, 0, lane, HEIGHT / 2, other)),
      leaving.map((other) => line(lane, HEIGHT / 2, other, HEIGHT, other)),
      svg("circle", { cx: x(lane), cy: HEIGHT / 2, r: 4.5, stroke: colour(lane), fill: merge ? "var(--card)" : colour(lane) })));
}
