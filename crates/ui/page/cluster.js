// What the page knows of the cluster, and how it asks the server for more.

import { byId } from "./dom.js";

/**
 * @typedef {{uid: string, kind: string, namespace: string, name: string, version: number, owner: string, node: string,
 *   replicas: number | null, containers: string[], state: string, tone: string}} Row
 * @typedef {{uid: string, version: number, time: string, namespace: string, about: string, subject: string,
 *   isWarning: boolean, reason: string, message: string, count: number}} Notice
 * @typedef {{what: string, desired: number, actual: number}} Measure
 * @typedef {{time: number, about: string, namespace: string, measure: Measure | null, effect: string | null,
 *   action: string | null, hasFailed: boolean}} Sample
 * @typedef {{id: number, steps: {what: string, reason: string}[], stepCount: number}} Plan
 * @typedef {{hold: {mode: string, delayMillis: number}, waiting: number, plans: Plan[]}} Loop
 * @typedef {{cluster?: string, objects: Record<string, Row | null>, events: Record<string, Notice>,
 *   samples: Record<string, Sample[]>, loops: {loops: Record<string, Loop>} | null,
 *   troubles: Record<string, string> | null}} News
 */

const SAMPLES_KEPT = 600;
const EVENTS_KEPT = 300;

export const cluster = {
  name: "",
  /** @type {Map<string, Row>} By UID. */
  objects: new Map(),
  /** @type {Map<string, Map<string, Row>>} The same, under "kind K", "owner UID" and, for pods, "node NAME". */
  shelves: new Map(),
  /** @type {Map<string, Notice>} Oldest first. */
  events: new Map(),
  /** @type {Map<string, Sample[]>} By loop. */
  samples: new Map(),
  /** @type {Record<string, Loop>} */
  loops: {},
  /** @type {Record<string, string>} The nodes that are stopped or cut off. */
  troubles: {},
};

/** What the user has chosen. An empty namespace means all. */
export const view = { namespace: "", selected: /** @type {Row | undefined} */ (undefined) };

/** What has changed since the page was last drawn: shelves, or "events", "samples", "loops" and "everything". */
export const changed = new Set();

const listeners = new EventTarget();

/** @param {() => void} draw */
export function onChange(draw) {
  listeners.addEventListener("change", draw);
}

/** @param {string[]} what */
export function touch(...what) {
  for (const each of what) changed.add(each);
  listeners.dispatchEvent(new Event("change"));
}

/** @param {string} label */
export function shelf(label) {
  return [...(cluster.shelves.get(label)?.values() ?? [])];
}

const collator = new Intl.Collator("en", { numeric: true });

/** @param {Row[]} rows */
export function byName(rows) {
  return rows.sort((one, other) => collator.compare(one.name, other.name));
}

/** @param {{namespace: string}} thing */
export function isInView({ namespace }) {
  return !view.namespace || !namespace || namespace === view.namespace;
}

/** @param {Row} row */
export function title(row) {
  return `${row.kind.toLowerCase()}/${row.name}`;
}

/**
 * Whether the object with this UID is the selected one, or belongs to it.
 * @param {string} uid
 */
export function isOfSelected(uid) {
  let current = uid;
  // Owners can form a circle.
  for (let depth = 0; current && depth < 5; depth++) {
    if (current === view.selected?.uid) return true;
    current = cluster.objects.get(current)?.owner ?? "";
  }
  return false;
}

/** @param {string | undefined} uid */
export function select(uid) {
  view.selected = cluster.objects.get(uid ?? "");
  touch("everything", "selection");
}

/** @type {Map<string, number>} */
const colours = new Map();
let coloursGiven = 0;

/**
 * Colours are handed out in turn, so that the two ReplicaSets of a rollout differ.
 * @param {string} owner
 */
export function colourOf(owner) {
  if (owner && !colours.has(owner)) colours.set(owner, coloursGiven++ % 8);
  return owner ? `colour-${colours.get(owner)}` : "";
}

/** @param {News} news */
export function hear(news) {
  if (news.cluster !== undefined) {
    cluster.name = news.cluster;
    for (const map of [cluster.objects, cluster.shelves, cluster.events, cluster.samples]) map.clear();
    changed.add("everything");
  }
  for (const [uid, row] of Object.entries(news.objects)) put(uid, row);
  for (const event of Object.values(news.events)) {
    cluster.events.delete(event.uid);
    cluster.events.set(event.uid, event);
    changed.add("events");
  }
  for (const uid of [...cluster.events.keys()].slice(0, -EVENTS_KEPT)) cluster.events.delete(uid);
  for (const [loop, samples] of Object.entries(news.samples)) {
    const all = [...(cluster.samples.get(loop) ?? []), ...samples].sort((one, other) => one.time - other.time);
    cluster.samples.set(loop, all.slice(-SAMPLES_KEPT));
    changed.add("samples");
  }
  cluster.loops = news.loops?.loops ?? cluster.loops;
  cluster.troubles = news.troubles ?? cluster.troubles;
  touch(news.loops ? "loops" : "", news.troubles ? "everything" : "");
}

/**
 * @param {string} uid
 * @param {Row | null} row
 */
function put(uid, row) {
  for (const label of labelsOf(cluster.objects.get(uid))) {
    cluster.shelves.get(label)?.delete(uid);
    if (!cluster.shelves.get(label)?.size) cluster.shelves.delete(label);
    changed.add(label);
  }
  changed.add("objects");
  if (!row) {
    cluster.objects.delete(uid);
    colours.delete(uid);
    return;
  }
  cluster.objects.set(uid, row);
  for (const label of labelsOf(row)) {
    cluster.shelves.set(label, (cluster.shelves.get(label) ?? new Map()).set(uid, row));
    changed.add(label);
  }
  if (uid === view.selected?.uid) view.selected = row;
}

/** @param {Row | undefined} row */
function labelsOf(row) {
  if (!row) return [];
  const place = row.kind === "Pod" ? [`node ${row.node}`] : [];
  return [`kind ${row.kind}`, `owner ${row.owner}`, `namespace ${row.namespace}`, ...place];
}

/**
 * @param {string} path
 * @param {Record<string, string>} query
 * @param {RequestInit} options
 */
export async function ask(path, query, options = {}) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, options);
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** @param {Row} row */
export function naming({ kind, namespace, name }) {
  return { kind, namespace, name };
}

/** @param {unknown} error */
export function words(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * Sends an order. Its effect comes back through the stream, and only a refusal is shown here.
 * @param {string} path
 * @param {Record<string, string>} query
 */
export async function order(path, query) {
  byId("complaint").hidden = true;
  try {
    await ask(path, query, { method: "POST" });
  } catch (error) {
    byId("complaint").textContent = words(error);
    byId("complaint").hidden = false;
  }
}

/**
 * @param {string} uid
 * @param {number} by
 */
export function scale(uid, by) {
  const row = cluster.objects.get(uid);
  if (!row) return;
  // Noted at once, so that two quick clicks count as two.
  row.replicas = Math.max(0, (row.replicas ?? 0) + by);
  order("scale", { ...naming(row), replicas: String(row.replicas) });
}
