// Measures the page against the cluster that kubectl reaches. `docs/watching.md` says how to run it.

import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { openPage, shell } from "./chromium.js";

const CHANGES = 40;

/** @param {number[]} times */
function summary(times) {
  const at = (/** @type {number} */ share) => times.toSorted((a, b) => a - b)[Math.floor((times.length - 1) * share)];
  return `median ${at(0.5).toFixed(0)} ms, 95th percentile ${at(0.95).toFixed(0)} ms, worst ${at(1).toFixed(0)} ms`;
}

const { browser, page } = await openPage();
const opened = Date.now();
await page.locator("#nodes .node").first().waitFor();
console.log(`${await page.locator("#totals").innerText()}: first drawn after ${Date.now() - opened} ms`);

// From the click that sends a change until the frame after the one that shows it.
shell("kubectl create deployment a-probe --image probe --replicas 0");
await page.getByRole("button", { name: "Scale a-probe up" }).waitFor();
const delays = await page.evaluate(async (changes) => {
  const more = /** @type {HTMLElement} */ (document.querySelector("[aria-label='Scale a-probe up']"));
  const frame = () => new Promise(requestAnimationFrame);
  const delays = [];
  for (let size = 1; size <= changes; size++) {
    await new Promise((done) => setTimeout(done, 300));
    const start = performance.now();
    more.click();
    while (!more.parentElement?.textContent?.includes(`/${size}−`)) await frame();
    await frame();
    delays.push(performance.now() - start);
  }
  return delays;
}, CHANGES);
console.log(`a change shows: ${summary(delays)}`);

/** @param {number} step Pixels that the nodes scroll in each frame. */
function frames(step) {
  return page.evaluate(async (step) => {
    /** @type {number[]} */
    const times = [];
    for (const end = performance.now() + 5000; performance.now() < end; ) {
      times.push(Number(await new Promise(requestAnimationFrame)));
      document.getElementById("nodes")?.scrollBy(0, step);
    }
    return times.slice(1).map((time, place) => time - times[place]);
  }, step);
}
console.log(`frames while scrolling: ${summary(await frames(20))}`);
const scaling = promisify(execFile)("kubectl", ["scale", "deployment", "a-probe", "--replicas", "1000"]);
console.log(`frames while 1,000 pods start: ${summary(await frames(0))}`);
await scaling;
shell("kubectl delete deployment a-probe --cascade=foreground");
await browser.close();
