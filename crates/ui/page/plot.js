// Desired and actual over time, with a mark for each action.

/** @typedef {import("./cluster.js").Sample} Sample */

const MARGIN = { left: 40, right: 96, top: 30, bottom: 44 };
/** In seconds. The shortest that holds all actions is taken. */
const SPANS = [30, 60, 120, 300];
/** @type {Record<string, string>} */
const MARKS = { create: "▲", delete: "▼", change: "◆", local: "●" };

/**
 * @param {Element} svg
 * @param {Sample[]} samples Oldest first.
 */
export function plot(svg, samples) {
  const { width, height } = svg.getBoundingClientRect();
  const now = Math.max(Date.now(), samples.at(-1)?.time ?? 0);
  const longest = SPANS[SPANS.length - 1];
  const oldest = samples.find((sample) => sample.action && now - sample.time < longest * 1000)?.time ?? now;
  const span = SPANS.find((seconds) => now - oldest < seconds * 970) ?? longest;
  const firstInSight = samples.findLastIndex((sample) => sample.time < now - span * 1000);
  const shown = samples.slice(Math.max(0, firstInSight));
  const readings = shown.flatMap(({ time, measure }) => (measure ? [{ time, ...measure }] : []));

  const most = Math.max(1, ...readings.flatMap((it) => [it.desired, it.actual]));
  const tick = Math.ceil(most / 4);
  const top = tick * Math.ceil(most / tick);
  const [left, right, floor] = [MARGIN.left, width - MARGIN.right, height - MARGIN.bottom];
  const x = (/** @type {number} */ time) => Math.max(left, right - ((now - time) / 1000 / span) * (right - left));
  const y = (/** @type {number} */ value) => floor - (value / top) * (floor - MARGIN.top);

  const parts = [];
  for (let value = 0; value <= top; value += tick) {
    parts.push(shape("path", { class: "grid", d: `M${left} ${y(value)}H${right}` }));
    if (readings.length) parts.push(shape("text", { class: "end", x: left - 8, y: y(value) + 4 }, String(value)));
  }
  for (const ago of [span, (span * 2) / 3, span / 3, 0]) {
    parts.push(shape("text", { class: "middle", x: x(now - ago * 1000), y: height - 4 }, ago ? `${ago} s ago` : "now"));
  }
  const last = readings.at(-1);
  const caption = last?.what ?? (samples.length ? "This loop has no number to plot" : "This loop has made no pass yet");
  parts.push(shape("text", { x: left, y: 14 }, caption));
  if (last) {
    const stairs = (/** @type {"desired" | "actual"} */ line) =>
      `M${x(readings[0].time)} ${y(readings[0][line])}${readings.map((it) => `H${x(it.time)}V${y(it[line])}`).join("")}H${right}`;
    // Two labels at about one height move apart.
    const apart = Math.abs(y(last.desired) - y(last.actual)) < 18 ? (last.desired >= last.actual ? 9 : -9) : 0;
    parts.push(
      shape("path", { class: "area", d: `${stairs("actual")}V${floor}H${x(readings[0].time)}Z` }),
      shape("path", { class: "actual", d: stairs("actual") }),
      shape("path", { class: "desired", d: stairs("desired") }),
      shape("text", { class: "desired", x: right + 8, y: y(last.desired) + 4 - apart }, `desired ${last.desired}`),
      shape("text", { class: "actual", x: right + 8, y: y(last.actual) + 4 + apart }, `actual ${last.actual}`),
    );
  }
  for (const { time, effect, action, hasFailed } of shown) {
    if (!effect || time < now - span * 1000) continue;
    const mark = shape(
      "text",
      { class: `mark middle ${hasFailed ? "failed" : effect}`, x: x(time), y: floor + 19 },
      MARKS[effect],
    );
    mark.append(shape("title", {}, action ?? ""));
    parts.push(mark);
  }
  parts.push(shape("text", { x: right + 14, y: floor + 19 }, "actions"));
  svg.ariaLabel = last ? `${last.what}: desired ${last.desired}, actual ${last.actual}` : caption;
  svg.replaceChildren(...parts);
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 */
function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text;
  return element;
}
