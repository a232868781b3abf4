// Saves a picture of each founding rule, to look at after a change: node screenshots.js FOLDER

import { join } from "node:path";

import { FOUNDING, capture, launch, makeReport, open, showRule } from "./page.js";

const browser = await launch();
for (const [rule, name] of Object.entries(FOUNDING)) {
  const { page, problems } = await open(browser, makeReport("analyze", capture(name)), { viewport: { width: 1200, height: 900 } });
  if (problems.length) throw new Error(problems.join("\n"));
  await showRule(page, rule);
  await page.locator("#picture").screenshot({ path: join(process.argv[2] ?? ".", `${rule}.png`) });
  await page.close();
}
await browser.close();
