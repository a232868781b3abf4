// Finding one's way in a report with many findings: filters, links, and what is selected.

import assert from "node:assert/strict";
import { test } from "node:test";

import { cluster } from "./cluster.js";
import { capture, incident, makeReport } from "./page.js";
import { assertOnScreen, drawnText, labels, read, secondsShown, textOf } from "./reader.js";

/** @typedef {import("playwright-core").Page} Page */

const cascade = makeReport("analyze", incident("cascade"));

/** @param {Page} page */
const cards = (page) => page.locator("article:visible h3").allTextContents();

/** @param {Page} page */
const jobsDrawn = async (page) => (await drawnText(page)).match(/^job \S+$/gm);

test("a severity can be chosen or typed", () => read(makeReport("analyze", capture("check-restart-rollout@0.9.3")), async (page) => {
  const [all, critical] = [await page.locator("article").count(), await page.locator("article.critical").count()];
  assert.ok(critical > 0 && critical < all);
  await page.selectOption("#severity", "critical");
  assert.equal(await page.locator("article:visible").count(), critical);
  assert.equal(await page.locator("article.critical:visible").count(), critical);
  const found = await textOf(page, "#position");
  await page.click("#clear");
  assert.notEqual(await textOf(page, "#position"), found);
  await page.fill("#search", "critical");
  assert.equal(await textOf(page, "#position"), found);
}));

test("every word of a search counts, in any order", () => read(cascade, async (page) => {
  await page.fill("#search", " resize  THUMBNAILER ");
  assert.match((await cards(page)).join("\n"), /^\d+\. job thumbnailer: task resize.*$/);
  await page.fill("#search", "resize storefront");
  assert.deepEqual([await cards(page), await textOf(page, "#position")], [[], "0 findings"]);
}));

test("cards, lanes and counts follow a filter, and one button clears all", () => read(cascade, async (page) => {
  const [all, allocations] = [await cards(page), await textOf(page, "#shown")];
  await page.selectOption("#job", "thumbnailer");
  await page.fill("#search", "exited");
  assert.deepEqual([(await cards(page)).length, await jobsDrawn(page), await textOf(page, "#position")], [1, ["job thumbnailer"], "1 finding"]);
  assert.match(await textOf(page, "#cards-shown"), new RegExp(`^1 of ${all.length} incidents`));
  await page.click("#clear");
  assert.deepEqual([await cards(page), await textOf(page, "#shown"), await page.inputValue("#job"), await page.inputValue("#search")], [all, allocations, "", ""]);
}));

test("a job keeps the finding of the node that it was lost with", () => read(cascade, async (page) => {
  await page.selectOption("#job", "postgres");
  assert.match((await cards(page)).join("\n"), /client-2 missed its heartbeat/);
  assert.match(await drawnText(page), /node-heartbeat-missed/);
}));

test("after Back, the menu and the lanes agree", () => read(cascade, async (page) => {
  const all = await textOf(page, "#shown");
  await page.selectOption("#job", "postgres");
  // That incident is hidden, so the link has to clear the filter.
  await page.locator(".chart a", { hasText: "thumbnailer" }).click();
  await assertOnScreen(page, "article:target h3");
  await page.goBack();
  assert.deepEqual([await textOf(page, "#shown"), await page.inputValue("#job")], [all, ""]);
}));

test("zooming in keeps the marked moment in sight", () => read(makeReport("analyze", capture("delay-on-restart@1.11.3")), async (page) => {
  const atFirst = await secondsShown(page);
  for (const key of "+++++") await page.keyboard.press(key);
  assert.ok((await secondsShown(page)) < atFirst / 8);
  assert.match(await drawnText(page), /^1$[^]*^2$|^2$[^]*^1$/m);
  assert.ok((await labels(page)).filter(({ text }) => /^[12]$/.test(text)).every(({ right }) => right < 1200));
}));

test("the focus and the address follow the finding", () => read(cascade, async (page) => {
  await page.locator("article .locate").first().press("Enter");
  await page.locator("#scroller:focus").waitFor();
  await assertOnScreen(page, "#scroller");
  const linked = page.url();
  await page.selectOption("#job", "thumbnailer");
  assert.doesNotMatch(page.url(), /#/);
  await page.locator("#canvas").click({ position: { x: 20, y: (await labels(page)).find(({ text }) => text.endsWith("crash-loop"))?.y ?? 0 } });
  assert.notEqual(page.url(), linked);
  assert.equal(page.url(), await page.getByText("link to this finding").evaluate((link) => Reflect.get(link, "href")));
}));

test("a link to a finding that is not there says so", () => read(cascade, async (page) => {
  assert.equal(await textOf(page, "#bad-link"), "The link asks for finding 99, which is not in this report.");
  await assertOnScreen(page, "#bad-link");
  assert.equal(await textOf(page, "#details"), "");
}, {}, "#finding-99"));

test("a finding far down its job has that job's name and its own command", () => read(makeReport("analyze", cluster(400)), async (page) => {
  await page.selectOption("#job", "job-7");
  await page.click("#previous");
  const details = await textOf(page, "#details");
  const alloc = /job job-7 .* alloc (\w{8})/.exec(details)?.[1];
  assert.match(details, new RegExp(`What to do: .*nomad alloc stop ${alloc}`));
  assert.ok(await page.locator("#scroller").evaluate((rows) => rows.scrollTop > 500));
  assert.deepEqual(await jobsDrawn(page), ["job job-7"]);
  assert.match(await textOf(page, "article:visible"), /This is for the one named under "Where"/);
}));

test("the header and the timeline count the same allocations", () => read(cascade, async (page) => {
  const seen = /(\d+) allocations seen/.exec(await textOf(page, "#evidence"))?.[1];
  assert.match(await textOf(page, "#shown"), new RegExp(`^\\d+ of ${seen} allocations$`));
}));

test("the zone button changes every time but those in quotes", () => read(cascade, async (page) => {
  const ourWords = () => page.evaluate(() => {
    const copy = /** @type {HTMLElement} */ (document.body.cloneNode(true));
    for (const quoted of copy.querySelectorAll("pre, script, noscript, #settings")) quoted.remove();
    return copy.textContent ?? "";
  });
  await textOf(page, "#range");
  const [inUtc, quote] = [await ourWords(), await page.locator("article details pre").first().textContent()];
  await page.click("#zone");
  assert.match(await textOf(page, "#evidence"), /19:3\d:\d\d.* UTC\+05:30/);
  assert.deepEqual((await ourWords()).match(/.{0,40}(\b14:0\d:\d\d|UTC(?!\+)).{0,20}/g), null);
  assert.equal(await page.locator("article details pre").first().textContent(), quote);
  await page.click("#zone");
  await textOf(page, "#range");
  assert.equal(await ourWords(), inUtc);
}, { timezoneId: "Asia/Kolkata" }));

test("times have their date if the evidence has several days", () => read(makeReport("analyze", cluster(2, "", 2 * 86_400_000)), async (page) => {
  await page.click("#next");
  assert.match(await textOf(page, "#details .when"), /^2024-06-13 09:00:20/);
  assert.match((await page.locator("article time").last().textContent()) ?? "", /^2024-06-13 09:00:20/);
}));

for (const width of [1366, 390]) {
  test(`no two labels overlap at ${width} px`, () => read(cascade, async (page) => {
    const findings = Number(/of (\d+) findings/.exec(await textOf(page, "#position"))?.[1]);
    assert.ok(findings > 10);
    for (const key of [..."n".repeat(findings), "0"]) {
      await page.keyboard.press(key);
      const drawn = await labels(page);
      const overlaps = drawn.flatMap((a, at) => drawn.slice(at + 1).filter((b) => Math.abs(a.y - b.y) < 9 && a.left < b.right && b.left < a.right).map((b) => [a, b]));
      assert.deepEqual(overlaps, [], page.url());
    }
  }, { viewport: { width, height: 900 } }));
}
