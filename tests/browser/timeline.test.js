// The timeline in a real browser, used as a reader would use it.

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { test } from "node:test";

import { cluster } from "./cluster.js";
import { FOUNDING, capture, makeReport, painted, showRule } from "./page.js";
import { pointAt, read, secondsShown, textOf } from "./reader.js";

/** @typedef {import("playwright-core").Page} Page */

const skippedDelay = makeReport("analyze", capture("delay-on-restart@1.11.3"));

/** How many pixels of the picture have the colour of a finding's badge. @param {Page} page */
const markedPixels = (page) => page.evaluate(() => {
  const canvas = /** @type {HTMLCanvasElement} */ (document.getElementById("canvas"));
  const badge = /** @type {Element} */ (document.querySelector("#details .badge"));
  const [red, green, blue] = (getComputedStyle(badge).backgroundColor.match(/\d+/g) ?? []).map(Number);
  const pixels = canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data ?? [];
  let count = 0;
  for (let at = 0; at < pixels.length; at += 4) count += Number(pixels[at] === red && pixels[at + 1] === green && pixels[at + 2] === blue);
  return count;
});

for (const [rule, name] of Object.entries(FOUNDING)) {
  test(`${rule} is marked in the picture`, () => read(makeReport("analyze", capture(name)), async (page) => {
    await showRule(page, rule);
    assert.match(page.url(), /#finding-\d+$/);
    assert.ok((await markedPixels(page)) > 2000);
  }));
}

test("buttons, keys and the wheel zoom, and a drag pans", () => read(skippedDelay, async (page) => {
  const atFirst = await secondsShown(page);
  await page.click("#zoom-in");
  const closer = await secondsShown(page);
  assert.ok(closer < atFirst, `${closer} < ${atFirst}`);
  await page.keyboard.press("-");
  assert.equal(await secondsShown(page), atFirst);

  const before = await pointAt(page, "Terminated");
  await page.mouse.move(before.x, before.y);
  await page.mouse.down();
  await page.mouse.move(before.x + 120, before.y, { steps: 3 });
  await page.mouse.up();
  assert.ok(Math.abs((await pointAt(page, "Terminated")).x - before.x - 120) <= 6);

  await page.keyboard.down("Control");
  await page.mouse.wheel(0, -100);
  await page.keyboard.up("Control");
  await page.locator("#range", { hasNotText: `${atFirst} s` }).waitFor();
  assert.ok((await secondsShown(page)) < atFirst);
}));

test("a click on an event shows its source lines, each wording once and the agent's log first", () => read(skippedDelay, async (page) => {
  const { x, y } = await pointAt(page, "Restart Signaled");
  await page.mouse.click(x, y);
  assert.match(await textOf(page, "#details"), /router in allocation a4532ff1/);
  await page.locator("article").getByText("Source lines", { exact: true }).click();
  for (const part of ["#details details", "article details"]) {
    const lines = await page.locator(part).first().locator("pre").allInnerTexts();
    assert.match(lines[0], /\[INFO\].*Task event.*Restart Signaled/);
    assert.equal(new Set(lines).size, lines.length);
  }
  assert.match(await textOf(page, "#details"), /Also in 2 more places/);
  assert.match(await textOf(page, "article .also"), /^Also in .*allocations\.json.* and .*events\.ndjson/);
}));

test("the keyboard alone reaches an event's source lines", () => read(skippedDelay, async (page) => {
  await page.focus("#scroller");
  for (const key of ["0", "ArrowDown", "ArrowDown", "ArrowRight"]) await page.keyboard.press(key);
  assert.match(await textOf(page, "#details"), /Received[^]*:\d+\s+.*Received/);
  await page.keyboard.press("n");
  assert.match(await textOf(page, "#details h3"), /router was stopped/);
}));

test("times switch to the reader's zone, and the theme to dark", () => read(skippedDelay, async (page) => {
  assert.match(await textOf(page, "#details .when"), /^11:39:51/);
  await page.click("#zone");
  assert.match(await textOf(page, "#details .when"), /^17:09:51/);
  assert.match((await page.locator("article time").first().textContent()) ?? "", /^17:09:51/);
  // Read from a copy, since Chromium warns of repeated reads of one canvas.
  const corner = () => page.locator("#canvas").evaluate((canvas) => {
    const copy = new OffscreenCanvas(2, 2).getContext("2d");
    copy?.drawImage(/** @type {HTMLCanvasElement} */ (canvas), 0, 0);
    return copy?.getImageData(1, 1, 1, 1).data[0] ?? NaN;
  });
  assert.equal(await corner(), 255);
  await page.click("#theme");
  await painted(page);
  assert.ok((await corner()) < 64);
}, { timezoneId: "Asia/Kolkata", colorScheme: "light" }));

test("a link opens its finding", () => read(makeReport("analyze", capture("check-restart-rollout@0.9.3")), async (page) => {
  assert.match(await textOf(page, "#details .kicker"), /deployment-false-success/);
}, {}, "#finding-1"));

test("findings read with scripts off", () => read(skippedDelay, async (page) => {
  assert.ok(await page.locator("#picture").isHidden());
  assert.match(await page.locator("article h3").first().innerText(), /router was stopped 6 ms after the restart request/);
  await page.getByText("Source lines", { exact: true }).first().click();
  assert.ok(await page.locator("article details pre").first().isVisible());
}, { javaScriptEnabled: false }));

test("a timeline with no finding is drawn", () => read(makeReport("timeline", capture("agent-restart@1.6.3")), async (page) => {
  assert.equal(await textOf(page, "#shown"), "1 allocation");
  await pointAt(page, "client restarted");
}));

test("markup in names and messages stays text", () => {
  const planted = `</script><script>alert(1)</script><img id=planted src=x onerror=alert(2)>"'<!--`;
  return read(makeReport("analyze", cluster(2, planted)), async (page) => {
    assert.ok((await textOf(page, "#details h3")).includes(planted));
    const { x, y } = await pointAt(page, "Terminated");
    assert.ok((await page.locator("#tip").textContent())?.includes(planted));
    await page.mouse.click(x, y);
    assert.ok((await textOf(page, "#details")).includes(`Exit Code: 0${planted}`));
    assert.ok((await page.locator("#job option").last().textContent())?.includes(planted));
    assert.deepEqual([await page.locator("script").count(), await page.locator("img, #planted").count()], [2, 0]);
  });
});

test("5,000 allocations fit in 25 MB, and each filter narrows them", (context) => {
  const path = makeReport("timeline", cluster(5000));
  context.diagnostic(`${statSync(path).size} bytes`);
  assert.ok(statSync(path).size < 25e6);
  return read(path, async (page) => {
    assert.equal(await textOf(page, "#shown"), "5000 allocations");
    await page.selectOption("#job", "job-7");
    assert.equal(await textOf(page, "#shown"), "100 of 5000 allocations");
    await page.selectOption("#node", "node-7");
    assert.equal(await textOf(page, "#shown"), "50 of 5000 allocations");
    await page.fill("#search", "RESTARTING IN 0.4907s");
    assert.equal(await textOf(page, "#shown"), "1 of 5000 allocations");
    const { x, y } = await pointAt(page, "Terminated");
    await page.mouse.click(x, y);
    assert.match(await textOf(page, "#details"), /allocation aaaa132b/);
    await page.fill("#search", "no such text");
    assert.equal(await textOf(page, "#shown"), "0 of 5000 allocations");
  });
});

test("the rule filter keeps what that rule found", () => read(makeReport("timeline", capture("check-restart-rollout@0.9.3")), async (page) => {
  await page.selectOption("#rule", "healthy-during-restart");
  assert.equal(await textOf(page, "#shown"), "2 of 4 allocations");
  assert.equal(await textOf(page, "#position"), "2 findings");
}));
