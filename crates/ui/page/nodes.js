// A card for each node, with its pods. Only the cards whose pods have changed are drawn again.

import { byName, changed, cluster, colourOf, isInView, isOfSelected, select, shelf, view } from "./cluster.js";
import { button, byId, make, roam, sync, write } from "./dom.js";

/** Past this many nodes, or pods on one, pods are drawn without their names. */
const ROOMY = { nodes: 12, pods: 24 };
/** Of the pods that have no node, which no limit holds back. */
const MOST_PODS = 300;

const area = byId("nodes");
roam(area, "button");
area.addEventListener("click", ({ target }) => {
  if (target instanceof HTMLElement && target.dataset.uid) select(target.dataset.uid);
});

/** @type {{name: string, uid: string}[]} */
let places = [];

export function drawNodes() {
  const isAll = changed.has("everything");
  if (isAll || changed.has("kind Node")) {
    places = byName(shelf("kind Node"));
  } else if (!changed.has("kind Pod")) {
    return;
  }
  area.classList.toggle("dense", places.length > ROOMY.nodes);
  area.classList.toggle("focused", Boolean(view.selected && cluster.shelves.has(`owner ${view.selected.uid}`)));
  const waiting = cluster.shelves.has("node ") ? [{ name: "", uid: "" }] : [];
  sync(
    area,
    [...places, ...waiting],
    (place) => place.uid,
    card,
    (element, { name, uid }) => {
      const node = cluster.objects.get(uid);
      const version = String(node?.version);
      if (isAll || changed.has(`node ${name}`) || element.dataset.version !== version) fill(element, name, node);
      element.dataset.version = version;
    },
  );
}

/** @param {{name: string, uid: string}} place */
function card({ name, uid }) {
  const label = name ? button(name, () => select(uid), "name") : make("span", "name", "No node yet");
  return make("article", "", make("h3", "", label, make("span", "state")), make("div", "pods"), make("p", "note"));
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {import("./cluster.js").Row | undefined} node
 */
function fill(element, name, node) {
  const [heading, holder, note] = element.children;
  const pods = byName(shelf(`node ${name}`).filter(isInView));
  const trouble = Object.hasOwn(cluster.troubles, name) ? cluster.troubles[name] : "";
  element.className = `node ${node?.tone ?? "waiting"}`;
  element.classList.toggle("troubled", Boolean(trouble));
  element.classList.toggle("dense", pods.length > ROOMY.pods);
  element.classList.toggle("selected", Boolean(node) && node?.uid === view.selected?.uid);
  write(heading.children[1], node?.state ?? "");
  write(note, trouble ? `In truth ${trouble}` : pods.length > MOST_PODS ? `and ${pods.length - MOST_PODS} more` : "");
  sync(
    holder,
    pods.slice(0, MOST_PODS),
    (pod) => pod.uid,
    chip,
    (chip, pod) => {
      const looks = `pod ${pod.tone} ${colourOf(pod.owner)} ${isOfSelected(pod.uid) ? "selected" : ""}`;
      const tip = `${pod.name}: ${pod.state}`;
      if (chip.className !== looks) chip.className = looks;
      if (chip.title !== tip) chip.title = chip.ariaLabel = tip;
    },
  );
}

/** @param {import("./cluster.js").Row} pod */
function chip(pod) {
  const element = make("button", "", pod.name.replace(/-[0-9a-f]{8,10}(-\w{5})$/, "$1"));
  element.dataset.uid = pod.uid;
  // The arrow keys reach it from its node. Thousands of stops would make the tab key useless.
  element.tabIndex = pod.node ? -1 : 0;
  return element;
}
