// Connects to the stream, and draws what has changed once in each frame.

import { changed, cluster, hear, onChange, select, touch, view } from "./cluster.js";
import { drawDetails } from "./details.js";
import { byId, offer, tabs, write } from "./dom.js";
import { drawJournal } from "./journal.js";
import { drawLoops, holdInWords } from "./loops.js";
import { drawNodes } from "./nodes.js";
import { drawWorkloads } from "./workloads.js";

const stream = new EventSource("stream");
stream.addEventListener("message", (message) => {
  byId("offline").hidden = true;
  hear(JSON.parse(message.data));
});
stream.addEventListener("error", () => {
  write(byId("offline"), "No connection to skiff ui: this picture is old");
  byId("offline").hidden = false;
});

let isDrawingDue = false;
onChange(() => {
  if (!isDrawingDue) requestAnimationFrame(draw);
  isDrawingDue = true;
});

function draw() {
  isDrawingDue = false;
  for (const part of [drawHeader, drawWorkloads, drawNodes, drawLoops, drawJournal, drawDetails]) part();
  changed.clear();
}

function drawHeader() {
  const count = (/** @type {string} */ kind) => {
    const number = cluster.shelves.get(`kind ${kind}`)?.size ?? 0;
    return `${number.toLocaleString("en")} ${kind.toLowerCase()}${number === 1 ? "" : "s"}`;
  };
  write(byId("cluster"), cluster.name);
  write(byId("totals"), `${count("Node")} · ${count("Pod")}`);
  const held = Object.entries(cluster.loops).filter(([, loop]) => loop.hold.mode !== "off" && holdInWords(loop));
  write(byId("held"), held.map(([name, loop]) => `${name} is ${holdInWords(loop)}`).join(" · "));
  const inUse = [...cluster.shelves.keys()].filter((it) => it.startsWith("namespace ")).map((it) => it.split(" ")[1]);
  const names = [...new Set(["", view.namespace, ...inUse])].sort();
  offer(
    byId("namespace"),
    names.map((name) => [name, name || "all"]),
    view.namespace,
  );
}

tabs(byId("dock-tabs"), () => touch("everything"));

byId("namespace").addEventListener("change", () => {
  view.namespace = byId("namespace").value;
  touch("everything");
});

byId("theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
});

byId("complaint").addEventListener("click", () => {
  byId("complaint").hidden = true;
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    byId("complaint").hidden = true;
    select(undefined);
  } else if (event.key === "/" && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    byId("filter").focus();
  }
});
