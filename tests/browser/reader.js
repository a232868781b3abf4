// What the tests do with an open report.

import assert from "node:assert/strict";
import { after } from "node:test";

import { launch, open, painted } from "./page.js";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {{text: string, left: number, right: number, y: number}} Label */

export const LAPTOP = { viewport: { width: 1366, height: 657 } };
export const PHONE = { viewport: { width: 390, height: 664 }, hasTouch: true, isMobile: true };

const browser = await launch();
after(() => browser.close());

/** Runs `use` on a report, which must cause no error and no request. @param {string} path @param {(page: Page) => Promise<void>} use */
export async function read(path, use, settings = {}, fragment = "") {
  const { page, problems } = await open(browser, path, settings, fragment);
  await use(page);
  await page.close();
  assert.deepEqual(problems, []);
}

/** @param {Page} page @param {string} selector */
export async function textOf(page, selector) {
  await painted(page);
  return page.locator(selector).first().innerText();
}

/** @param {Page} page */
export const secondsShown = async (page) => Number(/^([\d.]+) s from/.exec(await textOf(page, "#range"))?.[1]);

/** Moves over the picture until its tip names an event. @param {Page} page @param {string} title */
export async function pointAt(page, title) {
  await page.locator("#scroller").scrollIntoViewIfNeeded();
  await painted(page);
  const point = await page.locator("#canvas").evaluate((canvas, wanted) => {
    const box = canvas.getBoundingClientRect();
    for (let y = box.bottom - 4; y > box.top; y -= 12) {
      for (let x = box.left; x < box.right; x += 6) {
        canvas.dispatchEvent(new PointerEvent("pointermove", { clientX: x, clientY: y }));
        if (document.getElementById("tip")?.textContent?.includes(wanted)) return { x: x + 6, y };
      }
    }
    return null;
  }, title);
  assert.ok(point, `no ${title} in sight`);
  return point;
}

/** The texts that can be seen in the timeline. @param {Page} page @returns {Promise<Label[]>} */
export async function labels(page, selector = "#canvas") {
  await painted(page);
  return page.locator(selector).evaluateAll((all) => all.flatMap((canvas) => Reflect.get(canvas, "labels")));
}

/** @param {Page} page */
export const drawnText = async (page, selector = "#canvas") => (await labels(page, selector)).map(({ text }) => text).join("\n");

/** @param {Page} page @param {string} selector */
export async function assertOnScreen(page, selector) {
  const [box, screen] = [await page.locator(selector).first().boundingBox(), page.viewportSize()];
  assert.ok(box && screen && box.y >= 0 && box.y + box.height <= screen.height && box.x + box.width <= screen.width, `${selector}: ${JSON.stringify(box)}`);
}

/** @param {Page} page */
export const assertNothingSticksOut = async (page) => assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), page.viewportSize()?.width);
