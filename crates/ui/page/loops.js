// The list of loops, the controls that hold one, its plot, and what it has decided.

import { changed, cluster, isInView, order, shelf, title, touch, view } from "./cluster.js";
import { button, byId, clock, make, offer, roam, sync, write } from "./dom.js";
import { plot } from "./plot.js";

/** @typedef {import("./cluster.js").Sample} Sample */

/** The path of one `kubectl apply`, which a lesson starts with. The others follow by name. */
const FIRST = ["deployment", "replicaset", "scheduler", "pod", "autoscaler", "endpoints"];
/** @type {Record<string, string>} Where it is not the kind's own name. */
const LOOP_OF = {
  HorizontalPodAutoscaler: "autoscaler",
  Service: "endpoints",
  PersistentVolumeClaim: "volume-binding",
};
const DELAYS = [0, 1000, 2000, 5000, 10_000, 30_000];
const MOST_SERIES = 40;
const MOST_LINES = 30;
const BUSY_MILLIS = 1000;

let name = "replicaset";
/** Empty until the user chooses: the plot then follows what the loop acts on. */
let pinned = "";

roam(byId("loop-list"), "button", true);
byId("pause").addEventListener("click", () => {
  order("loop", { name, order: cluster.loops[name]?.hold.mode === "paused" ? "resume" : "pause" });
});
byId("step").addEventListener("click", () => order("loop", { name, order: "step" }));
byId("delay").addEventListener("change", () => order("loop", { name, order: "delay", millis: byId("delay").value }));
byId("series").addEventListener("change", () => {
  pinned = byId("series").value;
  touch("loops");
});
new ResizeObserver(() => touch("loops")).observe(byId("loop"));
// The plot's right edge is the present, which moves.
setInterval(() => touch("time"), 500);

/** @param {import("./cluster.js").Loop} loop */
export function holdInWords({ hold: { mode, delayMillis } }) {
  return [mode === "running" ? "" : mode, delayMillis ? `${delayMillis / 1000} s late` : ""].filter(Boolean).join(", ");
}

export function drawLoops() {
  if (changed.has("selection")) followSelection();
  const loop = cluster.loops[name];
  if (!loop || byId("loops").hidden || !["everything", "loops", "samples", "time"].some((it) => changed.has(it)))
    return;
  drawList();

  const { mode, delayMillis } = loop.hold;
  write(byId("loop-name"), name);
  write(byId("pause"), mode === "paused" ? "Resume" : "Pause");
  byId("pause").disabled = byId("delay").disabled = mode === "off";
  // Not disabled, which would take the focus away between two steps.
  byId("step").ariaDisabled = String(loop.waiting === 0);
  byId("step").hidden = mode !== "paused";
  const delays = [...new Set([...DELAYS, delayMillis])];
  offer(
    byId("delay"),
    delays.map((it) => [String(it), it ? `${it / 1000} s` : "none"]),
    String(delayMillis),
  );

  const samples = (cluster.samples.get(name) ?? []).filter(isInView);
  const measured = samples.filter((sample) => sample.measure);
  const latest = measured.findLast((sample) => sample.action && sample.measure?.desired) ?? measured.at(-1);
  const shown = measured.some((sample) => keyOf(sample) === pinned) ? pinned : latest ? keyOf(latest) : "";
  const keys = [...new Set([shown, ...measured.map(keyOf).reverse()])].slice(0, MOST_SERIES).sort();
  offer(
    byId("series"),
    keys.map((key) => [key, key.replace(/ in default$/, "")]),
    shown,
  );
  byId("series").hidden = !shown;
  plot(byId("plot"), shown ? measured.filter((sample) => keyOf(sample) === shown) : samples);
  drawDecisions(loop, samples);
}

function followSelection() {
  const row = view.selected;
  const own = row && (LOOP_OF[row.kind] ?? row.kind.toLowerCase());
  if (!row || !own || !cluster.loops[own]) return;
  // Someone who is stepping the ReplicaSet of a Deployment wants to stay with it.
  const set = name === "replicaset" && shelf(`owner ${row.uid}`).find((it) => it.kind === "ReplicaSet" && it.replicas);
  if (cluster.loops[name]?.hold.mode === "paused" && !set) return;
  name = set ? name : own;
  pinned = keyOf({ about: title(set || row), namespace: row.namespace });
}

/** @param {{about: string, namespace: string}} sample */
function keyOf({ about, namespace }) {
  return namespace ? `${about} in ${namespace}` : about;
}

function drawList() {
  const names = [
    ...FIRST.filter((it) => cluster.loops[it]),
    ...Object.keys(cluster.loops).filter((it) => !FIRST.includes(it)),
  ];
  const create = (/** @type {string} */ each) => {
    const choose = button("", () => {
      [name, pinned] = [each, ""];
      touch("loops");
    });
    choose.append(make("i"), each, make("small"));
    return make("li", "", choose);
  };
  sync(
    byId("loop-list"),
    names,
    (each) => each,
    create,
    (item, each) => {
      const choose = /** @type {HTMLElement} */ (item.children[0]);
      const lastAction = cluster.samples.get(each)?.findLast((sample) => sample.action);
      choose.ariaCurrent = String(each === name);
      choose.tabIndex = each === name ? 0 : -1;
      choose.children[0].className = Date.now() - (lastAction?.time ?? 0) < BUSY_MILLIS ? "lamp lit" : "lamp";
      write(choose.children[1], holdInWords(cluster.loops[each]));
    },
  );
}

/**
 * @param {import("./cluster.js").Loop} loop
 * @param {Sample[]} samples
 */
function drawDecisions(loop, samples) {
  const isPaused = loop.hold.mode === "paused";
  const planned = loop.plans.flatMap((plan, place) =>
    plan.steps.map((step) => ({
      lead: place ? "later" : "next",
      text: `${step.what}: ${step.reason}`,
      tone: place ? "" : "next",
    })),
  );
  const taken = samples
    .filter((sample) => sample.action)
    .slice(-MOST_LINES)
    .reverse();
  const past = taken.map((it) => ({ lead: clock(it.time), text: it.action ?? "", tone: it.hasFailed ? "bad" : "" }));
  const lines = (isPaused ? planned.slice(0, MOST_LINES) : past).map((line, place) => ({ ...line, place }));
  const waiting = loop.waiting === 1 ? "1 plan waits" : `${loop.waiting || "No"} plans wait`;
  write(byId("decisions-title"), isPaused ? waiting : "Latest actions");
  sync(
    byId("decision-list"),
    lines,
    (line) => Object.values(line).join(),
    ({ lead, text, tone }) => make("li", tone, make("small", "", lead), make("span", "", text)),
  );
}
