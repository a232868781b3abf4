// Paints the rows in sight, and only those, so that the number of allocations does not matter.

let isDrawDue = false;

function redraw() {
  if (isDrawDue) return;
  isDrawDue = true;
  requestAnimationFrame(() => {
    isDrawDue = false;
    draw();
  });
}

/** Whole blocks, since a finding or a verdict is drawn across the rows below its own. */
function rowsInSight() {
  const first = partitionPoint(view.rows, (row) => bottomOf(row) < AXIS_HEIGHT);
  return view.rows.slice(first, partitionPoint(view.rows, (row) => yOf(row) < view.height));
}

function draw() {
  const pen = penOf(canvas);
  const rows = rowsInSight();
  const marks = ticks(view.from, view.to, plotWidth() / 110);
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
  if (!view.rows.length) write(pen, colours.soft, "Nothing matches the filters.", 16, AXIS_HEIGHT + 24);
  drawAxis(pen, marks);
  element("range", HTMLOutputElement).value = `${duration(view.to - view.from)} from ${timeOfDay(view.from)}`;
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

/** @param {Pen} pen @param {Row} row */
function drawLabel(pen, row) {
  const top = yOf(row);
  if (row.kind === "job") {
    fillBox(pen, colours.shade, 0, top, view.width, row.height);
    write(pen, colours.ink, row.label, 12, top + row.height / 2, { weight: 600, room: view.width - 24 });
    return;
  }
  if (row === row.block.at(-1)) fillBox(pen, colours.line, 0, top + row.height + BLOCK_GAP / 2, view.width, 1);
  if (row.finding) {
    const text = `${row.finding.severity} · ${row.label}`;
    write(pen, colours[row.finding.severity], text, 12, top + row.height / 2, { size: 11, room: view.gutter - 16 });
    return;
  }
  const [x, y] = [row.lane ? 26 : 12, barY(row)];
  const room = view.gutter - x - 8;
  const used = write(pen, colours.ink, row.label, x, y, { room, weight: row.lane ? 400 : 600 }) + 8;
  write(pen, colours.soft, row.remark, x + used, y, { size: 11, room: room - used });
  if (row.lane && row.moments.length && !row.timed.length) {
    write(pen, colours.soft, "Its events have no time on this axis. Click its name to list them.", view.gutter + 8, y);
  }
}

/** @param {Pen} pen @param {{time: number, label: string}[]} marks */
function drawAxis(pen, marks) {
  fillBox(pen, colours.paper, 0, 0, view.width, AXIS_HEIGHT);
  fillBox(pen, colours.line, 0, AXIS_HEIGHT - 1, view.width, 1);
  write(pen, colours.soft, `${dateOf(view.from)} ${zoneName(view.from)}`, 12, AXIS_HEIGHT / 2, { size: 11, room: view.gutter - 16 });
  for (const { time, label } of marks) {
    const [x, half] = [xOf(time), measure(pen, label, 11) / 2];
    if (x - half >= view.gutter - 12 && x + half <= view.width) write(pen, colours.soft, label, x - half, AXIS_HEIGHT / 2, { size: 11 });
  }
  // The part of the whole that is in sight.
  const { from, to } = view.bounds;
  const [left, right] = [view.from, view.to].map((time) => view.gutter + clamp((time - from) / (to - from || 1), 0, 1) * plotWidth());
  fillBox(pen, colours.soft, left, AXIS_HEIGHT - 3, Math.max(3, right - left), 2, { alpha: 0.45 });
}

function drawLegend() {
  const pen = penOf(element("legend", HTMLCanvasElement));
  const y = 12;
  let x = 2;
  /** @param {string} name @param {number} width */
  const label = (name, width) => {
    x += width + 20 + write(pen, colours.soft, name, x + width + 6, y, { size: 11 });
  };
  for (const phase of /** @type {Phase[]} */ (Object.keys(PHASE_NAMES))) {
    drawPhase(pen, phase, x, x + 20, y);
    label(PHASE_NAMES[phase], 20);
  }
  drawSkipped(pen, colours.error, x, x + 20, y - 7, 14);
  label("skipped delay", 20);
  for (const [glyph, name] of /** @type {const} */ ([["start", "start"], ["request", "asked to stop"], ["exit", "exit"], ["other", "other"]])) {
    drawGlyph(pen, glyph, x + 6, y);
    label(name, 12);
  }
}
