// The tree of workloads: each owner, with what it owns below it.

import { byName, changed, cluster, colourOf, isInView, scale, select, shelf, touch, view } from "./cluster.js";
import { button, byId, make, roam, sync, write } from "./dom.js";

/** @typedef {import("./cluster.js").Row} Row */

const ORDER = [
  "Deployment",
  "StatefulSet",
  "DaemonSet",
  "ReplicaSet",
  "CronJob",
  "Job",
  "Pod",
  "HorizontalPodAutoscaler",
  "Service",
  "PersistentVolumeClaim",
];
/** @type {Record<string, string>} */
const SHORT = { HorizontalPodAutoscaler: "Autoscaler", PersistentVolumeClaim: "Claim" };
const MOST_ROOTS = 100;
const MOST_CHILDREN = 20;
/** With no more objects than this in the tree, its branches start open. */
const FEW = 40;

/** @type {Map<string, boolean>} The branches that the user has opened or closed. */
const chosen = new Map();

roam(byId("tree"), "button.name");
byId("filter").addEventListener("input", () => touch("tree"));

export function drawWorkloads() {
  if (!["everything", "objects", "tree"].some((what) => changed.has(what))) return;
  const wanted = byId("filter").value.trim().toLowerCase();
  const isRoot = (/** @type {Row} */ row) => (wanted ? row.name.includes(wanted) : !cluster.objects.has(row.owner));
  const roots = ORDER.flatMap((kind) => shelf(`kind ${kind}`).filter((row) => isInView(row) && isRoot(row)));
  const shown = byName(roots.slice(0, MOST_ROOTS)).sort(
    (one, other) => ORDER.indexOf(one.kind) - ORDER.indexOf(other.kind),
  );
  drawBranches(byId("tree"), shown, 0);
  const rest = roots.length - shown.length;
  write(byId("tree-note"), rest ? `and ${rest} more: find them by name` : roots.length ? "" : "Nothing here");
}

/**
 * @param {Element} list
 * @param {Row[]} rows
 * @param {number} depth
 */
function drawBranches(list, rows, depth) {
  sync(
    list,
    rows,
    (row) => row.uid,
    branch,
    (item, row) => {
      const [line, below, note] = item.children;
      const [toggle, , state, ...scalers] = /** @type {HTMLElement[]} */ ([...line.children]);
      const owned = cluster.shelves.get(`owner ${row.uid}`)?.size ?? 0;
      const isOpen = owned > 0 && depth < 3 && (chosen.get(row.uid) ?? (depth > 0 || cluster.objects.size <= FEW));
      const children = isOpen ? shelf(`owner ${row.uid}`).filter((it) => !isSpent(it)) : [];
      const colour =
        row.kind === "Pod"
          ? colourOf(row.owner)
          : ["Deployment", "CronJob"].includes(row.kind) || !owned
            ? ""
            : colourOf(row.uid);
      line.className = `line ${colour} ${row.uid === view.selected?.uid ? "selected" : ""}`;
      toggle.style.visibility = owned ? "" : "hidden";
      toggle.ariaExpanded = String(isOpen);
      state.className = `state ${row.tone}`;
      write(state, row.state);
      for (const scaler of scalers) scaler.hidden = row.replicas === null || Boolean(row.owner);
      drawBranches(below, byName(children.slice(0, MOST_CHILDREN)), depth + 1);
      write(note, children.length > MOST_CHILDREN ? `and ${children.length - MOST_CHILDREN} more` : "");
    },
  );
}

/**
 * An old ReplicaSet that is only kept for a rollback.
 * @param {Row} row
 */
function isSpent(row) {
  return row.replicas === 0 && !cluster.shelves.has(`owner ${row.uid}`);
}

/** @param {Row} row */
function branch({ uid, kind, name, namespace }) {
  const toggle = button(
    "▸",
    () => {
      chosen.set(uid, toggle.ariaExpanded !== "true");
      touch("tree");
    },
    "toggle",
  );
  toggle.ariaLabel = `What ${name} owns`;
  const label = button("", () => select(uid), "name");
  label.append(make("small", "", SHORT[kind] ?? kind), " ", name);
  label.title = `${kind} ${name} in ${namespace}`;
  const [fewer, more] = [button("−", () => scale(uid, -1), "round"), button("+", () => scale(uid, 1), "round")];
  [fewer.ariaLabel, more.ariaLabel] = [`Scale ${name} down`, `Scale ${name} up`];
  return make("li", "", make("div", "", toggle, label, make("span"), fewer, more), make("ul"), make("p", "note"));
}
