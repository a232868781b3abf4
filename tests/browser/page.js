// Makes reports with the real binary and opens them in Chromium.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

const ROOT = resolve(import.meta.dirname, "../..");
const PROGRAM = process.env.NFORENSICS ?? join(ROOT, "target/debug/nforensics");

export const scratch = mkdtempSync(join(tmpdir(), "nforensics-browser-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));

/** @param {string} name */
export const capture = (name) => join(ROOT, "fixtures/captures", name, "input");

let reports = 0;

/** Returns the report's path. @param {string} command @param {string} folder */
export function makeReport(command, folder) {
  const path = join(scratch, `report-${++reports}.html`);
  const ran = spawnSync(PROGRAM, [command, ".", "--format", "html", "-o", path], { cwd: folder, encoding: "utf8" });
  assert.ok(existsSync(path), `${PROGRAM}: ${ran.error ?? ran.stderr}`);
  return path;
}

export function launch() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const candidates = ["chromium", "chromium-browser"].flatMap((name) => folders.map((folder) => join(folder, name)));
  const executablePath = candidates.find(existsSync);
  assert.ok(executablePath, "no chromium on PATH");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/**
 * Opens a report. `problems` gathers every console message, error, dialog and request but that for the file itself.
 * @param {import("playwright-core").Browser} browser @param {string} path
 * @param {import("playwright-core").BrowserContextOptions} settings
 */
export async function open(browser, path, settings = {}, fragment = "") {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, offline: true, ...settings });
  const address = pathToFileURL(path).href;
  /** @type {string[]} */
  const problems = [];
  page.on("console", (message) => problems.push(message.text()));
  page.on("pageerror", (error) => problems.push(`${error.stack}`));
  page.on("dialog", (dialog) => problems.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on("request", (request) => request.url().startsWith(address) || problems.push(`request: ${request.url()}`));
  page.setDefaultTimeout(120_000);
  await page.goto(address + fragment);
  return { page, problems };
}

/** Waits until what was asked for is painted. @param {import("playwright-core").Page} page */
export const painted = (page) => page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));

/** A capture that shows each founding rule. */
export const FOUNDING = {
  "restart-out-of-order": "restart-lifecycle@1.6.3",
  "stop-out-of-order": "restart-poststart-sidecar@1.5.0",
  "shutdown-delay-skipped": "delay-on-restart@1.11.3",
  "healthy-during-restart": "check-restart-rollout@0.9.3",
  "deployment-false-success": "check-restart-rollout@0.9.3",
  "poststop-blocks-health": "poststop-health@1.0.0-beta3",
  "poststart-fails-health": "poststart-health@1.0.2",
  "promote-terminal-deployment": "promote-in-place@0.8.4",
  "deploy-reported-early": "levant-group-update@0.8.4-levant-0.2.9",
};

/** Steps to the first finding of a rule. @param {import("playwright-core").Page} page @param {string} rule */
export async function showRule(page, rule) {
  await page.locator("article", { has: page.locator(`.kicker code:text-is("${rule}")`) }).first().locator(".locate").click();
  await page.locator(`#details .kicker code:text-is("${rule}")`).waitFor();
  await page.evaluate(() => scrollTo(0, 0));
  await painted(page);
}
