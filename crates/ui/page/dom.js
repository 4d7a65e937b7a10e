// Making and updating elements. Every string becomes a text node, and never markup.

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement & {value: string, disabled: boolean}} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function make(tag, className = "", ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * @param {string} label
 * @param {() => unknown} action
 */
export function button(label, action, className = "") {
  const element = make("button", className, label);
  element.type = "button";
  element.addEventListener("click", action);
  return element;
}

/**
 * Leaves the text alone if it is right already, so that a reader's selection lasts.
 * @param {Element} element
 * @param {string} text
 */
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @type {WeakMap<Element, Map<string, Element>>} */
const childrenByKey = new WeakMap();

/**
 * Gives `parent` one child for each item. Children that stay are not touched, and so keep the focus.
 * @template Item
 * @template {Element} Child
 * @param {Element} parent
 * @param {Item[]} items
 * @param {(item: Item) => string} keyOf
 * @param {(item: Item) => Child} create
 * @param {(child: Child, item: Item) => void} update
 */
export function sync(parent, items, keyOf, create, update = () => {}) {
  const before = childrenByKey.get(parent) ?? new Map();
  const after = new Map(items.map((item) => [keyOf(item), before.get(keyOf(item)) ?? create(item)]));
  for (const [key, child] of before) if (!after.has(key)) child.remove();
  let next = parent.firstElementChild;
  for (const item of items) {
    const child = after.get(keyOf(item));
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
    update(child, item);
  }
  childrenByKey.set(parent, after);
}

/**
 * @param {HTMLElement & {value: string}} select
 * @param {[string, string][]} options Each value with its label.
 * @param {string} value
 */
export function offer(select, options, value) {
  sync(
    select,
    options,
    ([value]) => value,
    ([value, label]) => new Option(label, value),
  );
  if (select.value !== value) select.value = value;
}

/**
 * Lets the arrow keys move among the elements in `area` that match `selector`.
 * @param {HTMLElement} area
 * @param {string} selector
 */
export function roam(area, selector, clicks = false) {
  area.addEventListener("keydown", (event) => {
    const all = /** @type {HTMLElement[]} */ ([...area.querySelectorAll(selector)]).filter((it) => !it.hidden);
    const at = all.indexOf(/** @type {HTMLElement} */ (event.target));
    /** @type {Record<string, number>} */
    const moves = {
      ArrowRight: at + 1,
      ArrowDown: at + 1,
      ArrowLeft: at - 1,
      ArrowUp: at - 1,
      Home: 0,
      End: all.length - 1,
    };
    const target = at < 0 ? undefined : all[moves[event.key]];
    if (!target) return;
    event.preventDefault();
    target.focus();
    if (clicks) target.click();
  });
}

/**
 * Wires a list of tabs to their panels, and gives a function that opens one by its panel's ID.
 * @param {HTMLElement} list
 * @param {() => void} onChange
 */
export function tabs(list, onChange) {
  const all = /** @type {HTMLElement[]} */ ([...list.querySelectorAll("[role=tab]")]);
  const panelOf = (/** @type {HTMLElement} */ tab) => byId(tab.getAttribute("aria-controls") ?? "");
  const open = (/** @type {string} */ id) => {
    for (const tab of all) {
      panelOf(tab).hidden = panelOf(tab).id !== id;
      tab.ariaSelected = String(!panelOf(tab).hidden);
      tab.tabIndex = panelOf(tab).hidden ? -1 : 0;
    }
  };
  for (const tab of all) {
    tab.addEventListener("click", () => {
      open(panelOf(tab).id);
      onChange();
    });
  }
  roam(list, "[role=tab]", true);
  open(panelOf(all[0]).id);
  return open;
}

/**
 * Changes a panel that grows at its end, and follows that end unless the reader has scrolled away from it.
 * @param {HTMLElement} panel
 * @param {() => void} change
 */
export function growing(panel, change) {
  const isAtEnd = panel.scrollHeight - panel.scrollTop - panel.clientHeight < 30;
  change();
  if (isAtEnd) panel.scrollTop = panel.scrollHeight;
}

/**
 * Gives a function that asks for `work`. Requests that come while it runs, or soon after, share one more run.
 * @param {number} pauseMillis
 * @param {() => Promise<void>} work
 */
export function unhurried(pauseMillis, work) {
  let [isBusy, isWanted] = [false, false];
  return async () => {
    isWanted = true;
    if (isBusy) return;
    isBusy = true;
    while (isWanted) {
      isWanted = false;
      await work();
      await new Promise((done) => setTimeout(done, pauseMillis));
    }
    isBusy = false;
  };
}

/** @param {number | string} time */
export function clock(time) {
  return new Date(time).toTimeString().slice(0, 8);
}
