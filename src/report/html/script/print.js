// Paper cannot scroll, so for a print all the rows are drawn on sheets of their own, over the whole time.

const SHEET = { width: 900, height: 600, most: 40 };

/** The stretches of the rows that each fit a sheet, cut between blocks where that can be done. */
function sheetCuts() {
  const cuts = [{ from: 0, to: 0 }];
  for (const row of view.rows) {
    const [cut, last] = [cuts[cuts.length - 1], row === row.block[0] ? row.block[row.block.length - 1] : row];
    // A sheet that begins within a job has that job's heading on top.
    if (cut.to > cut.from && last.top + last.height - cut.from > SHEET.height) cuts.push({ from: row.top - (row.kind === "job" ? 0 : ROW_HEIGHTS.job), to: 0 });
    cuts[cuts.length - 1].to = row.top + row.height;
  }
  return cuts;
}

function drawSheets() {
  const onScreen = { ...view };
  readColours(element("sheets", HTMLDivElement));
  setWidth(SHEET.width);
  fit();
  const cuts = sheetCuts();
  const sheets = cuts.slice(0, SHEET.most).map(({ from, to }) => {
    const sheet = create("canvas", "");
    Object.assign(view, { top: from, height: AXIS_HEIGHT + to - from + BLOCK_GAP / 2, row: null, moment: null });
    draw(penOf(sheet, view.width, view.height, 2));
    return sheet;
  });
  const rest = view.rows.filter((row) => row.kind === "alloc" && row.top > (cuts[SHEET.most - 1]?.to ?? Infinity)).length;
  const remarks = [`Printed: ${element("shown", HTMLOutputElement).value}`, describeFilters(), rest ? `But not the last ${count(rest, "allocation")}: choose a job to print those` : ""];
  element("sheets", HTMLDivElement).replaceChildren(create("p", "kicker", `${remarks.filter(Boolean).join(". ")}.`), ...sheets);
  drawLegend();
  Object.assign(view, onScreen);
  setWidth(view.width);
}

function dropSheets() {
  element("sheets", HTMLDivElement).replaceChildren();
  applyTheme();
}
