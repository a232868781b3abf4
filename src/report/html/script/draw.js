// Paints the rows in sight, and only those, so that the number of allocations does not matter.

let isDrawDue = false;

function redraw() {
  if (isDrawDue) return;
  isDrawDue = true;
  requestAnimationFrame(() => {
    isDrawDue = false;
    draw(penOf(canvas, view.width, view.height));
    element("range", HTMLOutputElement).value = view.hasTime ? `${duration(view.to - view.from)} from ${dateOf(view.from)} ${timeOfDay(view.from)} ${zoneName(view.from)}` : "Time unknown";
  });
}

/** Whole blocks, since a finding or a verdict is drawn across the rows below its own. */
function rowsInSight() {
  const first = partitionPoint(view.rows, (row) => bottomOf(row) < AXIS_HEIGHT);
  return view.rows.slice(first, partitionPoint(view.rows, (row) => yOf(row) - view.nameHeight < view.height));
}

/** @param {Pen} pen */
function draw(pen) {
  const rows = rowsInSight();
  const marks = view.hasTime ? ticks(view.from, view.to, plotWidth() / (view.nameHeight ? 80 : 110)) : [];
  fillBox(pen, colours.paper, 0, 0, view.width, view.height);
  if (view.row && !view.row.finding) fillBox(pen, colours.link, 0, yOf(view.row), view.width, view.row.height, { alpha: 0.08 });
  pen.save();
  pen.beginPath();
  pen.rect(view.gutter, 0, view.width, view.height);
  pen.clip();
  strokeLines(pen, colours.line, marks.map(({ time }) => [Math.round(xOf(time)) + 0.5, 0, Math.round(xOf(time)) + 0.5, view.height]), 0.7);
  drawPlot(pen, rows);
  pen.restore();
  for (const row of rows) drawLabel(pen, row);
  // The job of the first rows stays named while they scroll.
  const heading = rows.find((row) => yOf(row) + row.height > AXIS_HEIGHT)?.heading;
  const next = rows.find((row) => row.kind === "job" && row !== heading && yOf(row) >= AXIS_HEIGHT);
  if (heading && yOf(heading) < AXIS_HEIGHT) drawHeading(pen, heading, Math.min(AXIS_HEIGHT, (next ? yOf(next) : Infinity) - heading.height));
  if (!view.rows.length) write(pen, colours.soft, "Nothing matches the filters.", 12, AXIS_HEIGHT + 24);
  drawAxis(pen, marks);
}

/** @param {Pen} pen @param {Row[]} rows */
function drawPlot(pen, rows) {
  labelled.clear();
  for (const row of rows) if (row.finding) drawBand(pen, row, row.finding);
  for (const row of rows) if (row.kind === "lane") drawLane(pen, row);
  for (const row of rows) if (row.kind === "deployment") drawDeployment(pen, row);
  for (const row of rows) if (row.kind === "alloc") drawMarks(pen, row);
  for (const row of rows) if (row.finding) drawSkippedDelay(pen, row, row.finding);
  for (const row of rows) if (row.finding) drawHeadline(pen, row, row.finding);
  for (const row of rows) if (row.finding && row.finding === view.finding) drawSteps(pen, row, row.finding);
  for (const row of rows) drawPhaseNames(pen, row);
  if (view.row && view.moment) {
    pen.beginPath();
    pen.arc(xOf(view.moment.time), barY(view.row), 11, 0, 2 * Math.PI);
    [pen.strokeStyle, pen.lineWidth] = [colours.link, 2];
    pen.stroke();
  }
}

/** @param {Pen} pen @param {Row} row @param {number} top */
function drawHeading(pen, row, top) {
  fillBox(pen, colours.shade, 0, top, view.width, row.height);
  write(pen, colours.ink, row.label, 12, top + row.height / 2, { weight: 600, room: view.width - 24, isName: true });
}

/** @param {Pen} pen @param {Row} row */
function drawLabel(pen, row) {
  const top = yOf(row);
  if (row.kind === "job") return drawHeading(pen, row, top);
  if (row === row.block.at(-1)) fillBox(pen, colours.line, 0, top + row.height + BLOCK_GAP / 2, view.width, 1);
  const x = row.lane ? 26 : 12;
  const y = view.nameHeight ? top - view.nameHeight / 2 : row.finding ? top + row.height / 2 : barY(row);
  const room = (view.nameHeight ? view.width : view.gutter) - x - 8;
  if (row.finding) return void write(pen, colours[row.finding.severity], `${row.finding.severity} · ${row.label}`, x, y, { size: 11, room });
  const used = write(pen, colours.ink, row.label, x, y, { room, weight: row.lane ? 400 : 600, isName: true }) + 8;
  write(pen, colours.soft, row.remark, x + used, y, { size: 11, room: room - used, isName: true });
  if (row.lane && row.moments.length && !row.timed.length) {
    write(pen, colours.soft, "Time unknown. Click here to list its events.", view.gutter + 8, barY(row), { room: plotWidth() });
  }
}

/** @param {Pen} pen @param {{time: number, label: string}[]} marks */
function drawAxis(pen, marks) {
  fillBox(pen, colours.paper, 0, 0, view.width, AXIS_HEIGHT);
  fillBox(pen, colours.line, 0, AXIS_HEIGHT - 1, view.width, 1);
  if (!view.rows.length) return;
  if (!view.hasTime) return void write(pen, colours.soft, "Time unknown", 12, AXIS_HEIGHT / 2, { size: 11 });
  write(pen, colours.soft, `${dateOf(view.from)} ${zoneName(view.from)}`, 12, AXIS_HEIGHT / 2, { size: 11, room: view.gutter - 20 });
  for (const { time, label } of marks) {
    const [x, half] = [xOf(time), measure(pen, label, 11) / 2];
    if (x - half >= view.gutter && x + half <= view.width) write(pen, colours.soft, label, x - half, AXIS_HEIGHT / 2, { size: 11 });
  }
  // The part of the whole that is in sight.
  const { from, to } = view.bounds;
  const [left, right] = [view.from, view.to].map((time) => view.gutter + clamp((time - from) / (to - from || 1), 0, 1) * plotWidth());
  fillBox(pen, colours.soft, left, AXIS_HEIGHT - 3, Math.max(3, right - left), 2, { alpha: 0.45 });
}

function drawLegend() {
  /** @param {string} name @param {(pen: Pen) => void} drawSample */
  const entry = (name, drawSample) => {
    const sample = create("canvas", "");
    drawSample(penOf(sample, 22, 18, 2));
    return create("li", "", sample, name);
  };
  const glyphs = /** @type {const} */ ([["start", "start"], ["request", "asked to stop"], ["exit", "exit"], ["other", "other"]]);
  element("legend", HTMLUListElement).replaceChildren(
    ...Object.entries(PHASE_NAMES).map(([phase, name]) => entry(name, (pen) => drawPhase(pen, /** @type {Phase} */ (phase), 1, 21, 9))),
    entry("skipped delay", (pen) => drawSkipped(pen, colours.error, 1, 21, 2, 14)),
    ...glyphs.map(([glyph, name]) => entry(name, (pen) => drawGlyph(pen, glyph, 13, 9))),
  );
}
