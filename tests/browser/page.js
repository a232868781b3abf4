// Makes reports with the real binary and opens them in Chromium.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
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

/** @param {string} name */
export const incident = (name) => join(ROOT, "fixtures/incidents", `${name}@1.11.3`, "input");

/** Returns a folder that has these files. @param {Record<string, string>} files */
export function evidence(files) {
  const folder = mkdtempSync(join(scratch, "evidence-"));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  return folder;
}

let reports = 0;

/** Returns the report's path. @param {string} command @param {string} folder @param {string[]} options */
export function makeReport(command, folder, ...options) {
  const path = join(scratch, `report-${++reports}.html`);
  const ran = spawnSync(PROGRAM, [command, ".", "--format", "html", "-o", path, ...options], { cwd: folder, encoding: "utf8" });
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

/** Runs in the page. It gives each canvas `labels`: the texts that it shows, and where. */
function recordLabels() {
  /** @typedef {CanvasRenderingContext2D} Pen */
  /** @type {(pen: Pen) => import("./reader.js").Label[]} */
  const labelsOf = (pen) => Reflect.get(pen.canvas, "labels");
  /** @param {string} name @param {(pen: Pen, ...values: any[]) => unknown} note */
  const watch = (name, note) => {
    const original = Reflect.get(CanvasRenderingContext2D.prototype, name);
    Reflect.set(CanvasRenderingContext2D.prototype, name, /** @this {Pen} @param {unknown[]} values */ function (...values) {
      note(this, ...values);
      return original.apply(this, values);
    });
  };
  let clippedBefore = -Infinity;
  watch("scale", (pen) => Reflect.set(pen.canvas, "labels", []));
  watch("rect", (_, x) => (clippedBefore = x));
  watch("restore", () => (clippedBefore = -Infinity));
  watch("fillText", (pen, text, x, y) => {
    const [left, right] = [Math.max(x, clippedBefore), x + pen.measureText(text).width];
    if (left < right) labelsOf(pen).push({ text, left, right, y });
  });
  // A band across the whole picture hides what is under it.
  watch("roundRect", (pen, x, top, _, height) =>
    x === 0 && pen.globalAlpha === 1 && height > 1 && Reflect.set(pen.canvas, "labels", labelsOf(pen).filter(({ y }) => y < top || y > top + height)));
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
  await page.addInitScript(recordLabels);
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
  await painted(page);
}
