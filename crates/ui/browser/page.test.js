// Uses the page as a teacher would. It needs a fresh cluster of two real nodes, and each test goes on from the last.

import assert from "node:assert/strict";
import { after, afterEach, test } from "node:test";
import { openPage, shell } from "./chromium.js";

const { browser, page, problems } = await openPage();
afterEach(() => assert.deepEqual(problems, []));
after(() => browser.close());

const press = (/** @type {string} */ name) => page.getByRole("button", { name, exact: true }).click();
const open = (/** @type {string} */ name) => page.getByRole("tab", { name }).click();

/**
 * @param {string} selector
 * @param {string | RegExp} hasText
 */
function shows(selector, hasText) {
  return page.locator(selector, { hasText }).first().waitFor();
}

/** @param {number} count */
async function readyPods(count) {
  await page
    .locator("#nodes .pod.good")
    .nth(count - 1)
    .waitFor();
  await page.locator("#nodes .pod").nth(count).waitFor({ state: "detached" });
}

test("pods appear on their nodes and in their workload's tree, and the buttons scale it", async () => {
  await shows("#totals", "2 nodes · 0 pods");
  shell("kubectl create deployment web --image skiff.local/hello:1 --replicas 2");
  await readyPods(2);
  assert.equal(await page.locator(".node", { hasText: "node-2" }).locator(".pod").count(), 1);
  await shows("#tree > li > ul > li > ul > li", /Pod web-.*Ready/);
  await press("Scale web up");
  await readyPods(3);
  assert.equal(shell("kubectl get deployment web -o jsonpath={.spec.replicas}"), "3");
});

test("a paused loop shows its error and its plan, and a step carries that out", async () => {
  await press("Pause");
  await shows("#held", "replicaset is paused");
  await press("Scale web up");
  await shows("#decision-list", /create pod\/web-.*too few pods/);
  await page.getByRole("img", { name: "pods: desired 4, actual 3" }).waitFor();
  const marks = await page.locator("#plot .mark.create").count();
  await press("Step");
  await readyPods(4);
  await page.locator("#plot .mark.create").nth(marks).waitFor();
  await press("Resume");
  await page.getByLabel("Delay").selectOption("5 s");
  await shows("#held", /^replicaset is 5 s late$/);
  shell("skiff loop resume");
  await page.locator("#held:empty").waitFor({ state: "attached" });
});

test("a pod has its cause, YAML, log, trace and events, and can be deleted", async () => {
  await page.locator("#nodes .pod").first().click();
  await shows("#why", "and ready");
  const pod = await page.locator("#subject").innerText();
  for (const [tab, text] of [
    ["YAML", "phase: Running"],
    ["Logs", "Hello from web-"],
    ["Trace", "CRI StartContainer"],
    ["Events", "Successfully assigned"],
  ]) {
    await open(tab);
    await shows(`#${tab.toLowerCase()}`, text);
  }
  assert.equal(await page.locator("#loops").isVisible(), false);
  await press("Delete");
  await shows("#subject", `${pod} is gone`);
  await readyPods(4);
});

test("names, labels, events and logs stay text", async () => {
  const markup = "<img src=x onerror=alert(1)><b>bold</b>";
  shell(
    `kubectl run odd --image skiff.local/hello:1 --annotations 'note=${markup}' -- sh -c 'echo "${markup}"; exit 1'`,
  );
  const spec = { containers: [{ name: "main", image: "<b>bold</b>" }] };
  shell(`kubectl run odder --image none --overrides '${JSON.stringify({ spec })}'`);
  await page.locator("#nodes .pod", { hasText: /^odd$/ }).click();
  for (const tab of ["Why", "YAML", "Logs"]) {
    await open(tab);
    await shows(`#${tab.toLowerCase()}`, markup);
  }
  await page.locator("#nodes .pod", { hasText: "odder" }).click();
  for (const tab of ["Events", "Trace"]) {
    await open(tab);
    await shows(`#${tab.toLowerCase()}`, "<b>bold</b>");
  }
  assert.equal(await page.locator("img, b").count(), 0);
  shell("kubectl delete pod odd odder --now");
});

test("the keyboard reaches a pod, its details and back", async () => {
  await page.keyboard.press("Escape");
  await page.locator("#details").waitFor({ state: "hidden" });
  await page.keyboard.press("/");
  await page.keyboard.type("nothing");
  await shows("#tree-note", "Nothing here");
  for (const key of ["Tab", "ArrowRight"]) await page.keyboard.press(key);
  const pod = String(await page.locator(":focus").getAttribute("title")).split(":")[0];
  await page.keyboard.press("Enter");
  await shows("#subject:focus", `pod/${pod}`);
  await page.keyboard.press("Escape");
  await page.locator(`.pod[title^="${pod}"]:focus`).waitFor();
  await page.getByRole("tab", { name: "Trace" }).press("ArrowLeft");
  await page.locator("#loops").waitFor();
});

test("a node can be cut off, healed, stopped and started", async () => {
  await press("node-2");
  await press("Partition");
  await shows(".node.troubled", "cut off from everything");
  await shows(".node.bad", "node-2NotReady");
  await press("Heal");
  await shows(".node.good:not(.troubled)", "node-2");
  await press("Stop");
  await shows(".node.troubled", "stopped");
  assert.match(shell("skiff status"), /node-2 is stopped/);
  await press("Start");
  await shows(".node.good:not(.troubled)", "node-2");
});

test("it is light or dark as the system is, and can be switched", async () => {
  const brightness = async () => {
    const colour = await page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    return Number(colour.match(/\d+/)?.[0]);
  };
  assert.ok((await brightness()) > 200);
  await page.emulateMedia({ colorScheme: "dark" });
  assert.ok((await brightness()) < 50);
  await press("Light or dark");
  assert.ok((await brightness()) > 200);
});

test("it follows the cluster through a restart of the API server", async () => {
  shell("skiff restart apiserver; kubectl delete deployment web");
  await shows("#totals", "2 nodes · 0 pods");
});
