// The selected object: what can be done to it, why it is as it is, its YAML and its log.

import { ask, changed, cluster, naming, order, scale, select, title, touch, view, words } from "./cluster.js";
import { button, byId, growing, make, offer, sync, tabs, unhurried, write } from "./dom.js";

/**
 * @typedef {import("./cluster.js").Row} Row
 * @typedef {{text: string, isFault: boolean, quote: string[], causes: Finding[], help: string | null}} Finding
 */

const LOG_CHARACTERS_KEPT = 200_000;

const openTab = tabs(byId("detail-tabs"), () => touch("details"));
const logTab = /** @type {HTMLElement} */ (document.querySelector("[aria-controls=logs]"));
byId("close").addEventListener("click", () => select(undefined));
byId("container").addEventListener("change", () => touch("details"));

/** @type {Element | null} Gets the focus back when the details close. */
let opener = null;
let log = { of: "", reading: new AbortController() };
let lastAnswer = "";

export function drawDetails() {
  const row = view.selected;
  byId("details").hidden = !row;
  if (changed.has("selection")) moveFocus(row);
  if (!row) return followLog(undefined);
  if (!["everything", "objects", "details", "loops", "events"].some((what) => changed.has(what))) return;

  const isThere = cluster.objects.has(row.uid);
  write(byId("subject"), isThere ? title(row) : `${title(row)} is gone`);
  sync(
    byId("actions"),
    isThere ? actions(row) : [],
    ([label]) => row.uid + label,
    ([label, action]) => button(label, action),
  );
  logTab.hidden = row.kind !== "Pod";
  if (logTab.hidden && !byId("logs").hidden) openTab("why");
  const container = row.containers.includes(byId("container").value) ? byId("container").value : row.containers[0];
  offer(
    byId("container"),
    row.containers.map((name) => [name, name]),
    container ?? "",
  );
  byId("container").hidden = byId("logs").hidden || row.containers.length < 2;
  followLog(byId("logs").hidden ? undefined : row);
  if (isThere && byId("logs").hidden) refresh();
}

/** @param {Row | undefined} row */
function moveFocus(row) {
  if (row) {
    opener = document.activeElement;
    lastAnswer = "";
    for (const panel of ["why", "yaml"]) byId(panel).replaceChildren();
    byId("subject").focus();
  } else if (opener instanceof HTMLElement) {
    opener.focus();
    opener = null;
  }
}

/**
 * @param {Row} row
 * @returns {[string, () => unknown][]}
 */
function actions(row) {
  const tell = (/** @type {string} */ what) => () => order("node", { name: row.name, order: what });
  if (row.kind === "Pod") return [["Delete", () => order("delete", naming(row))]];
  if (row.replicas !== null)
    return [
      ["Scale down", () => scale(row.uid, -1)],
      ["Scale up", () => scale(row.uid, 1)],
    ];
  if (row.kind !== "Node") return [];
  const trouble = Object.hasOwn(cluster.troubles, row.name) && cluster.troubles[row.name];
  if (trouble === "stopped") return [["Start", tell("start")]];
  return [["Stop", tell("stop")], trouble ? ["Heal", tell("heal")] : ["Partition", tell("partition")]];
}

const refresh = unhurried(250, async () => {
  const [row, panel] = [view.selected, byId("why").hidden ? "yaml" : "why"];
  if (!row) return;
  try {
    const answer = await (await ask(panel, naming(row))).text();
    if (row.uid !== view.selected?.uid || answer === lastAnswer) return;
    lastAnswer = answer;
    byId(panel).replaceChildren(panel === "why" ? make("ul", "", explain(JSON.parse(answer))) : answer);
  } catch (error) {
    lastAnswer = "";
    write(byId(panel), words(error));
  }
});

/**
 * @param {Finding} finding
 * @returns {HTMLElement}
 */
function explain({ text, isFault, quote, causes, help }) {
  const item = make("li", isFault ? "bad" : "good", make("p", "", text));
  if (quote.length) item.append(make("pre", "", quote.join("\n")));
  if (help) item.append(make("p", "note", help));
  item.append(make("ul", "", ...causes.map(explain)));
  return item;
}

/**
 * Reads the log anew when the pod's state changes, as a container may have started.
 * @param {Row | undefined} pod
 */
async function followLog(pod) {
  const [panel, container] = [byId("logs"), byId("container").value];
  const of = pod ? [pod.uid, container, pod.state].join() : "";
  if (of === log.of) return;
  log.reading.abort();
  log = { of, reading: new AbortController() };
  if (!pod) return;
  const { signal } = log.reading;
  let text = "";
  write(panel, text);
  try {
    const { body } = await ask("logs", { ...naming(pod), container }, { signal });
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    for (let piece = await reader?.read(); piece && !piece.done; piece = await reader?.read()) {
      text = (text + piece.value).slice(-LOG_CHARACTERS_KEPT);
      growing(panel, () => write(panel, text));
    }
  } catch (error) {
    if (!signal.aborted) write(panel, text + words(error));
  }
}
