// The trace and the events: of the selected object and all that it owns, or else of everything.

import { ask, changed, cluster, isInView, isOfSelected, naming, title, view, words } from "./cluster.js";
import { byId, clock, growing, make, sync, unhurried, write } from "./dom.js";

/** Starts each of a terminal's codes for a colour. The server has taken it out of all other text. */
const ESCAPE = "\u001b[";

let drawn = "";

const refreshTrace = unhurried(80, async () => {
  const query = view.selected ? naming(view.selected) : {};
  const text = await ask("trace", query).then((response) => response.text(), words);
  if (text === drawn) return;
  drawn = text;
  growing(byId("trace"), () => byId("trace").replaceChildren(coloured(text)));
});

export function drawJournal() {
  const isAll = changed.has("everything");
  write(byId("scope"), view.selected && byId("loops").hidden ? `of ${title(view.selected)}` : "");
  if (!byId("trace").hidden && (isAll || changed.has("samples"))) refreshTrace();
  if (!byId("events").hidden && (isAll || changed.has("events"))) drawEvents();
}

/** @param {string} text */
function coloured(text) {
  const all = document.createDocumentFragment();
  let codes = "";
  for (const [place, piece] of text.split(ESCAPE).entries()) {
    const end = place ? piece.indexOf("m") : -1;
    const code = piece.slice(0, Math.max(0, end));
    codes = code === "0" ? "" : `${codes} code-${code}`;
    if (piece.length > end + 1) all.append(make("span", codes, piece.slice(end + 1)));
  }
  return all;
}

function drawEvents() {
  const events = [...cluster.events.values()].filter((it) => (view.selected ? isOfSelected(it.subject) : isInView(it)));
  sync(
    byId("event-rows"),
    events.reverse(),
    (event) => String(event.version),
    (event) => {
      const message = event.count > 1 ? `${event.message} (${event.count} times)` : event.message;
      const cells = [clock(event.time), event.about, event.reason, message].map((text) => make("td", "", text));
      return make("tr", event.isWarning ? "bad" : "", ...cells);
    },
  );
}
