// Marks a finding where it happened: a band over its time, its headline, its numbered proof, and a delay that it skipped.

/** @param {Row} row */
const bottomOf = (row) => {
  const last = row.block.at(-1) ?? row;
  return yOf(last) + last.height;
};

/** Behind the lanes. @param {Pen} pen @param {Row} row @param {Finding} finding */
function drawBand(pen, row, finding) {
  if (finding.time === null) return;
  const [from, to, top] = [nearX(finding.from), nearX(finding.to), yOf(row) + row.height / 2];
  const colour = colours[finding.severity];
  if (finding === view.finding || !row.block.some((other) => other.finding === view.finding)) {
    fillBox(pen, colour, from, top, to - from, bottomOf(row) - top, { alpha: 0.08 });
  }
  const x = nearX(finding.time);
  strokeLines(pen, colour, [[x, top, x, bottomOf(row)]], 1.5);
}

/** @param {Pen} pen @param {Row} row @param {Finding} finding */
function drawHeadline(pen, row, finding) {
  const [colour, y] = [colours[finding.severity], yOf(row) + row.height / 2];
  const x = finding.time === null ? view.gutter : xOf(finding.time);
  const side = finding.time === null ? "" : xOf(finding.to) < view.gutter ? "‹ " : xOf(finding.from) > view.width ? "› " : "";
  const text = side + finding.headline;
  const width = Math.min(measure(pen, text, 12, 600) + 20, plotWidth() - 4);
  const left = clamp(x - width / 3, view.gutter + 6, view.width - width - 8);
  const isSolid = finding === view.finding && !side;
  fillBox(pen, colours.paper, left, y - 11, width, 22, { radius: 5 });
  fillBox(pen, colour, left, y - 11, width, 22, { radius: 5, alpha: isSolid ? 1 : 0.13 });
  write(pen, isSolid ? colours.paper : colour, text, left + 10, y, { weight: 600, room: width - 19 });
}

/** @param {Row} row @param {string | undefined} task */
const laneOf = (row, task) => row.block.find((other) => task && other.lane?.name === task);

/** @param {Pen} pen @param {Row} row @param {Finding} finding */
function drawSkippedDelay(pen, row, finding) {
  const lane = laneOf(row, finding.task);
  if (!finding.skipped || !lane) return;
  const [colour, from, to] = [colours[finding.severity], nearX(finding.skipped.from), nearX(finding.skipped.to)];
  if (to < view.gutter || from > view.width) return;
  drawSkipped(pen, colour, from, Math.max(to, from + 2), yOf(lane) + 1, lane.height - 2);
  const label = `should have waited: ${finding.skipped.label}`;
  const [width, right] = [measure(pen, label, 11, 600), Math.min(to, view.width)];
  const isInside = right - Math.max(from, view.gutter) > width + 36;
  const x = isInside ? right - width - 8 : to + width + 12 < view.width ? to + 6 : from - width - 32;
  if (x > view.gutter && claim(lane, x - 8, x + width)) write(pen, colour, label, x, yOf(lane) + 9, { size: 11, weight: 600 });
}

/** The numbers match the list under the picture. @param {Pen} pen @param {Row} row @param {Finding} finding */
function drawSteps(pen, row, finding) {
  const SIZE = 16;
  const home = row.block.find((other) => other.kind !== "finding") ?? row;
  const steps = finding.steps.filter(isTimed).map((step, at) => ({ step, number: at + 1, on: laneOf(row, step.task) ?? home }));
  steps.sort((a, b) => b.step.time - a.step.time || b.number - a.number);
  /** Steps that are too close are pushed to the left, which leaves room for a label on the right. @type {Map<Row, number>} */
  const taken = new Map();
  for (const { step, number, on } of steps) {
    const isOnMark = on.kind === "alloc" && on.timed.some((mark) => Math.abs(xOf(mark.time) - xOf(step.time)) < SIZE);
    const x = Math.min(xOf(step.time) - (isOnMark ? SIZE + 3 : 0), (taken.get(on) ?? Infinity) - SIZE - 1);
    const y = on.kind === "alloc" ? barY(on) : yOf(on) + 8;
    const room = Math.min(taken.get(on) ?? Infinity, view.width) - x - SIZE - 12;
    const width = Math.min(measure(pen, step.message, 11), room, 320);
    taken.set(on, x);
    if (!isOnMark && width > 30 && x > view.gutter && claim(on, x + SIZE / 2 + 2, x + SIZE + width)) {
      write(pen, colours[finding.severity], step.message, x + SIZE / 2 + 4, y, { size: 11, room: width });
    }
    labelled.set(on, [...labelled.get(on) ?? [], [x - SIZE / 2, x + SIZE / 2]]);
    fillBox(pen, colours[finding.severity], x - SIZE / 2, y - SIZE / 2, SIZE, SIZE, { radius: SIZE / 2 });
    write(pen, colours.paper, `${number}`, x - measure(pen, `${number}`, 10, 600) / 2, y, { size: 10, weight: 600 });
  }
}
