// Opens the page at $LINK in the machine's Chromium, and runs commands beside it.

import { execSync } from "node:child_process";
import { chromium } from "playwright-core";

/** @param {string} script */
export function shell(script) {
  return execSync(script, { encoding: "utf8" }).trim();
}

export async function openPage() {
  const executablePath = shell("command -v chromium");
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu"] });
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  /** @type {string[]} Errors in scripts, breaches of the page's policy, and requests to anywhere else. */
  const problems = [];
  const link = process.env.LINK ?? "";
  page.on("pageerror", (error) => problems.push(String(error.stack)));
  page.on("console", (line) => line.text().includes("Content Security") && problems.push(line.text()));
  page.on("request", (request) => request.url().startsWith(link) || problems.push(request.url()));
  page.setDefaultTimeout(60_000);
  await page.goto(link);
  return { browser, page, problems };
}
