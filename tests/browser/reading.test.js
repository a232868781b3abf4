// What a reader of a ticket is told: on a phone, on paper, with a filter, and with little evidence.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import { cluster, undatedPaste } from "./cluster.js";
import { capture, incident, makeReport, painted } from "./page.js";
import { PHONE, assertNothingSticksOut, assertOnScreen, drawnText, labels, read, secondsShown, textOf } from "./reader.js";

const skippedDelay = makeReport("analyze", capture("delay-on-restart@1.11.3"));
const undated = makeReport("analyze", undatedPaste());

for (const [option, value, shown] of [["--job", "docs", "--job docs"], ["--until", "2026-12-27T14:07:40Z", "only the time up to 2026-12-27 14:07:40"]]) {
  test(`the page names the filter ${option}, and counts what it hides`, () => read(makeReport("analyze", incident("cascade"), option, value), async (page) => {
    assert.match(await textOf(page, "h1"), /^no finding/i);
    assert.match(await textOf(page, "#filters"), new RegExp(`${shown}.* the filters hide \\d+ findings`));
    await assertOnScreen(page, "#filters");
    assert.doesNotMatch(await textOf(page, "#job"), /All jobs/);
  }));
}

/** Makes the page ready for paper, and returns the texts of its sheets. @param {import("playwright-core").Page} page */
async function printed(page) {
  await page.emulateMedia({ media: "print" });
  await page.evaluate(() => dispatchEvent(new Event("beforeprint")));
  return drawnText(page, "#sheets canvas");
}

test("a print has every lane and source line, dark on white", () => read(makeReport("timeline", cluster(12)), async (page) => {
  const drawn = await printed(page);
  assert.deepEqual([new Set(drawn.match(/^aaaaaaa.$/gm)).size, drawn.match(/^proxy$/gm)?.length], [12, 12]);
  assert.ok(await page.locator(".toolbar").isHidden());
  assert.ok(await page.locator("article details pre").evaluateAll((all) => all.length > 0 && all.every((line) => line.checkVisibility())));
  assert.equal(await page.locator("article").first().evaluate((card) => getComputedStyle(card).backgroundColor), "rgb(255, 255, 255)");
  const corner = await page.locator("#sheets canvas").first().evaluate((sheet) => /** @type {HTMLCanvasElement} */ (sheet).getContext("2d")?.getImageData(1, 1, 1, 1).data[0]);
  assert.equal(corner, 255);
}, { colorScheme: "dark" }));

test("a print says what it leaves out, and the page is the same after it", () => read(makeReport("timeline", cluster(200)), async (page) => {
  const before = await drawnText(page);
  await page.pdf({ pageRanges: "1" });
  assert.equal(await drawnText(page), before);
  await printed(page);
  // A sheet also paints the block before its first, above its edge.
  const drawn = (await labels(page, "#sheets canvas")).filter(({ text, y }) => /^aaaaaa..$/.test(text) && y > 0).length;
  assert.match(await textOf(page, "#sheets"), new RegExp(`not the last ${200 - drawn} allocations`));
}));

test("on a phone nothing is cut", () => read(makeReport("analyze", cluster(1, "-of-the-eu-west-1")), async (page) => {
  await assertNothingSticksOut(page);
  await page.locator("#legend").scrollIntoViewIfNeeded();
  for (let entry = 1; entry <= 10; entry++) await assertOnScreen(page, `#legend li:nth-child(${entry})`);
  for (const task of ["web", "proxy", "logs"]) assert.match(await drawnText(page), new RegExp(`^${task}-of-the-eu-west-1$`, "m"));
  assert.ok(((await page.locator("article .rows td").nth(1).boundingBox())?.width ?? 0) > 300);
}, PHONE));

test("a pinch zooms around the fingers", () => read(skippedDelay, async (page) => {
  await page.locator("#scroller").scrollIntoViewIfNeeded();
  const placeOfStep = async () => (await labels(page)).find(({ text }) => text === "2")?.left ?? NaN;
  const [seconds, step, box] = [await secondsShown(page), await placeOfStep(), await page.locator("#canvas").boundingBox()];
  const [x, y] = [(box?.x ?? 0) + step, (box?.y ?? 0) + 100];
  const session = await page.context().newCDPSession(page);
  for (const apart of [30, 40, 50, 60]) {
    const touchPoints = [{ id: 0, x: x - apart, y }, { id: 1, x: x + apart, y }];
    await session.send("Input.dispatchTouchEvent", { type: apart === 30 ? "touchStart" : "touchMove", touchPoints });
    await painted(page);
  }
  await session.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
  assert.ok(Math.abs(seconds / (await secondsShown(page)) - 2) < 0.1);
  assert.ok(Math.abs((await placeOfStep()) - step) < 10);
}, PHONE));

test("a page with no finding names the jobs and the checks", () => read(makeReport("analyze", incident("pace-a")), async (page) => {
  assert.match(await textOf(page, "#unaffected"), /^No problem found in: cdn-origin, consumer, reindex, search-api$/);
  assert.match(await textOf(page, "#checked"), /\d+ checked\s+A task keeps exiting and being restarted\s+crash-loop/);
}));

test("what was not checked opens to every rule, in plain words", () => read(undated, async (page) => {
  const longest = page.locator("#limits li details").first();
  const rules = Number(/\d+/.exec(await longest.innerText())?.[0]);
  await longest.locator("summary").click();
  assert.ok(rules > 12);
  assert.equal(await longest.locator("li:visible").count(), rules);
  assert.match(await longest.innerText(), /A task keeps exiting and being restarted/);
}));

test("the banner blames the job spec only for the rules that need it", () => read(makeReport("analyze", join(capture("restart-lifecycle@1.3.14"), "logs")), async (page) => {
  const blamed = Number(/no job spec.* so (\d+) rules? could not/.exec(await textOf(page, "div.caution"))?.[1]);
  const needing = await page.locator("#limits > ul > li", { hasText: /^Missing: the job spec/ }).locator("li").count();
  assert.ok(blamed > 0 && blamed <= needing, `${blamed} of ${needing}`);
}));

test("evidence with no time has no axis", () => read(undated, async (page) => {
  assert.deepEqual([await textOf(page, "#range"), await textOf(page, "figcaption")], ["Time unknown", "Time unknown"]);
  assert.match(await drawnText(page), /^Time unknown$/m);
  assert.doesNotMatch(await drawnText(page), /19\d\d|\d:\d\d/);
}));

test("no version is called affected where none is known", () => read(undated, async (page) => {
  assert.match(await textOf(page, "#evidence"), /version unknown/);
  assert.match(await textOf(page, "article"), /hashicorp\/nomad#5305: .*; it does not depend on Nomad's version/);
}));

test("advice has only the commands that the version has", async () => {
  for (const [version, has, lacks] of /** @type {const} */ ([["0.8.4", /a server's log\s+journalctl/, /nomad monitor|operator api/], ["1.3.0", /a server's log\s+nomad monitor/, /curl/]])) {
    await read(makeReport("analyze", undatedPaste(), "--nomad-version", version), async (page) => {
      assert.match(await textOf(page, "#limits"), has);
      assert.doesNotMatch(await textOf(page, "#limits"), lacks);
    });
  }
});
