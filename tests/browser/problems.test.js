// The first screen, and the picture of each problem. None of it needs scripts.

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { test } from "node:test";

import { cluster, lostNode } from "./cluster.js";
import { capture, incident, makeReport } from "./page.js";
import { LAPTOP, PHONE, assertNothingSticksOut, assertOnScreen, read } from "./reader.js";

/** @typedef {import("playwright-core").Page} Page */

const NO_SCRIPTS = { javaScriptEnabled: false };

const cascade = makeReport("analyze", incident("cascade"));
const badNode = makeReport("analyze", incident("bad-node-bad-version"));
const onlyOne = makeReport("analyze", capture("delay-on-restart@1.11.3"));
const fifty = makeReport("analyze", cluster(50));

/** @param {Page} page @param {string} job */
const rowOf = (page, job) => page.locator("#problem-1 .job", { has: page.locator("b", { hasText: new RegExp(`^${job}$`) }) });

/** @param {import("playwright-core").Locator} part */
async function edges(part) {
  const box = await part.first().boundingBox();
  assert.ok(box);
  return { left: box.x, right: box.x + box.width };
}

for (const [name, screen] of Object.entries({ laptop: LAPTOP, phone: PHONE })) {
  test(`the first screen of a ${name} has the problems, what to do, and what was not affected`, async () => {
    for (const path of [cascade, badNode]) {
      await read(path, async (page) => {
        assert.match(await page.innerText("h1"), /^2 problems\. 1 is still going on\.$/);
        assert.match(await page.innerText("#unaffected"), /^Not affected: docs/);
        for (const part of ["#unaffected", "#overview li:nth-child(1) .action", "#overview li:nth-child(2) .action"]) await assertOnScreen(page, part);
        await assertNothingSticksOut(page);
      }, { ...screen, ...NO_SCRIPTS });
    }
    for (const path of [onlyOne, fifty]) {
      await read(path, async (page) => {
        assert.match(await page.locator(".action").first().innerText(), /nomad alloc stop a/);
        await assertOnScreen(page, ".action");
      }, screen);
    }
  });

  test(`on a ${name}, the outages and the changes share one axis`, () => read(cascade, async (page) => {
    const ticks = page.locator("#problem-1 .axis span");
    const [first, second] = await Promise.all([0, 1].map(async (at) => ({
      x: (await edges(ticks.nth(at))).left,
      time: Date.parse((await ticks.nth(at).locator("time").getAttribute("datetime")) ?? ""),
    })));
    /** @param {number} x @param {string} time */
    const assertAt = (x, time) => {
      const drawnAt = first.time + ((x - first.x) / (second.x - first.x)) * (second.time - first.time);
      assert.ok(Math.abs(drawnAt - Date.parse(`2026-12-27T${time}Z`)) < 2000, `${new Date(drawnAt).toISOString()} for ${time}`);
    };
    for (const [job, from, to] of [["postgres", "14:08:08", "14:08:32"], ["storefront", "14:08:26", "14:08:48"]]) {
      const { left, right } = await edges(rowOf(page, job).locator("rect.down"));
      assertAt(left, from);
      assertAt(right, to);
    }
    const { left, right } = await edges(page.locator("#problem-1 .change", { hasText: "client-2" }).locator("rect.node"));
    assertAt((left + right) / 2, "14:08:08");
  }, { ...screen, ...NO_SCRIPTS }));
}

test("each job hangs under the one that took it down", () => read(cascade, async (page) => {
  assert.equal(await page.innerText("#problem-1 .root"), "Cause: client-2");
  const [postgres, cache, orders, storefront] = await Promise.all(
    ["postgres", "cache", "orders-api", "storefront"].map(async (job) => (await edges(rowOf(page, job).locator("b"))).left));
  assert.ok(cache === postgres && postgres < orders && orders < storefront);
  assert.match(await rowOf(page, "storefront").innerText(), /0 of 2 for 2\ds .*orders-api/);
  assert.equal(await rowOf(page, "cache").locator("rect.short").count(), 1);
}, NO_SCRIPTS));

test("the keyboard leads from a problem to what was compared, to its proof, and back", () => read(badNode, async (page) => {
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  assert.match(await page.innerText("#problem-1:target"), /likely[^]*Cause: client-3[^]*CHG-4411[^]*Compared\s+\S/);
  await page.locator("#problem-1 dd a").first().press("Enter");
  await assertOnScreen(page, "article:target h3");
  assert.ok(await page.locator("article:target .rows tr").count());
  await page.locator("article:target").getByText("problem 1", { exact: true }).press("Enter");
  await assertOnScreen(page, "#problem-1 h2");
}, NO_SCRIPTS));

test("500 jobs of one problem are folded", () => {
  const path = makeReport("analyze", lostNode(500));
  assert.ok(statSync(path).size < 1e6);
  return read(path, async (page) => {
    await assertOnScreen(page, ".action");
    assert.equal(await page.locator(".job:visible").count(), 12);
    await page.getByText("488 more jobs").click();
    assert.equal(await page.locator(".job:visible").count(), 200);
    assert.match(await page.innerText(".chart"), /and 300 more jobs/);
  }, { ...PHONE, ...NO_SCRIPTS });
});

test("markup in the names of a problem stays text", () => {
  const planted = `</title></svg><img id=planted src=x>"'<!--`;
  return read(makeReport("analyze", lostNode(2, planted)), async (page) => {
    for (const part of ["#overview", ".root", ".job"]) assert.ok((await page.locator(part).first().innerText()).includes(planted), part);
    assert.ok((await page.title()).includes(planted));
    assert.equal(await page.locator("img, #planted").count(), 0);
  });
});

test("a lone finding leads straight to its proof", () => read(onlyOne, async (page) => {
  assert.equal(await page.locator(".problem").count(), 0);
  await page.locator("#problem-1 > a").click();
  await assertOnScreen(page, "#incident-1:target h3");
}, NO_SCRIPTS));
