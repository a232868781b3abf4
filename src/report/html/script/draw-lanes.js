// Draws the rows that show what happened: lanes, health verdicts and deployments.

/** @type {Record<Phase, string>} */
const PHASE_NAMES = { waiting: "waiting", running: "running", stopping: "stopping", delay: "delay", backoff: "back-off" };

/** Far-off coordinates would make dashes and stripes slow. @param {number} time */
const nearX = (time) => clamp(xOf(time), view.gutter - 20, view.width + 20);

/** Where a row's bar lies. The room above it is for labels. @param {Row} row */
const barY = (row) => yOf(row) + (row.kind === "alloc" ? row.height / 2 : row.height - 12);

/** @param {Row} row */
function momentsInSight({ timed }) {
  const [first, end] = [view.gutter - 10, view.width + 10].map((edge) => partitionPoint(timed, (moment) => xOf(moment.time) < edge));
  return timed.slice(first, end);
}

/** @param {Pen} pen @param {Row} row */
function drawLane(pen, row) {
  const y = barY(row);
  /** @type {Partial<Record<Phase, number>>} */
  const drawnTo = {};
  const skipped = row.block.flatMap(({ finding }) => (finding?.task === row.lane?.name && finding?.skipped) || []);
  for (const [phase, start, end] of row.lane?.spans ?? []) {
    const last = end ?? Math.max(start, view.bounds.to);
    const [from, to] = [nearX(start), nearX(last)];
    if (to < view.gutter || from > view.width || Math.ceil(to) === drawnTo[phase]) continue;
    drawnTo[phase] = Math.ceil(to);
    drawPhase(pen, phase, from, to, y);
    if (end === null) write(pen, colours.soft, "›››", to + 3, y - 1);
    const label = end === null ? PHASE_NAMES[phase] : `${PHASE_NAMES[phase]} ${duration(end - start)}`;
    const left = Math.max(from, view.gutter);
    if (to - left < 50 || Math.min(to, view.width) - left < measure(pen, label, 11) + 36) continue;
    const isCovered = phase === "running" || skipped.some((box) => box.from < last && start < box.to);
    const isUnderDelay = phase === "stopping" && row.lane?.spans.some((span) => span[0] === "delay" && span[1] < last && start < (span[2] ?? last));
    if (!isCovered && !isUnderDelay) write(pen, colours.soft, label, (left + Math.min(to, view.width) - measure(pen, label, 11)) / 2, y - 15, { size: 11 });
  }
  const inSight = momentsInSight(row);
  for (const glyph of /** @type {const} */ (["other", "request", "start", "exit"])) {
    let lastX = -Infinity;
    for (const moment of inSight) {
      if ((GLYPHS.get(moment.title) ?? "other") !== glyph || xOf(moment.time) - lastX < 4) continue;
      lastX = xOf(moment.time);
      drawGlyph(pen, glyph, lastX, y);
    }
  }
}

/** Verdicts and client restarts, each with a line down through the lanes. @param {Pen} pen @param {Row} row */
function drawMarks(pen, row) {
  const [y, last] = [barY(row), row.block.at(-1) ?? row];
  const inSight = momentsInSight(row);
  inSight.forEach(({ time, title }, at) => {
    const x = xOf(time);
    const [colour, sign] = title === "healthy" ? [colours.healthy, "✓"] : title === "unhealthy" ? [colours.error, "✕"] : [colours.info, "↻"];
    strokeLines(pen, colour, [[x, y, x, yOf(last) + last.height]], 1.5, [3, 2]);
    fillBox(pen, colour, x - 8, y - 8, 16, 16, { radius: 4 });
    write(pen, colours.paper, sign, x - measure(pen, sign, 12, 600) / 2, y, { weight: 600 });
    const next = inSight[at + 1];
    write(pen, colour, title, x + 12, y, { weight: 600, room: (next ? xOf(next.time) - 10 : view.width) - x - 12 });
  });
}

/** @param {Pen} pen @param {Row} row */
function drawDeployment(pen, row) {
  const y = barY(row);
  const ending = row.timed.find((state) => ["successful", "failed", "cancelled"].includes(state.title));
  const course = row.timed.filter((state) => state !== ending && state.time <= (ending?.time ?? Infinity));
  course.forEach((state, at) => {
    const [from, to] = [nearX(state.time), nearX((course[at + 1] ?? ending)?.time ?? view.bounds.to)];
    if (to < view.gutter || from > view.width) return;
    fillBox(pen, colours.info, from, y - 9, Math.max(1, to - from - 1), 18, { alpha: 0.18, radius: 3 });
    const left = Math.max(from, view.gutter) + 6;
    const text = state.title === "running" ? state.message : `${state.title}: ${state.message}`;
    if (to - left > 50) write(pen, colours.ink, text, left, y, { size: 11, room: to - left - 12 });
  });
  if (!ending) {
    const last = row.moments.at(-1);
    if (last && !isTimed(last)) write(pen, colours.soft, `${last.title}: ${last.message} (time unknown)`, view.gutter + 8, y - (course.length ? 18 : 0));
    return;
  }
  const x = xOf(ending.time);
  const [colour, sign] = ending.title === "successful" ? [colours.healthy, "✓"] : ending.title === "failed" ? [colours.error, "✕"] : [colours.info, "–"];
  const label = `${sign} ${ending.title}`;
  const width = measure(pen, label, 11, 600) + 14;
  // An ending out of sight to the left still says how things stand.
  const left = Math.max(x, view.gutter + 6);
  if (left === x) fillBox(pen, colour, x, y - 9, width, 18, { radius: 4 });
  write(pen, left === x ? colours.paper : colours.soft, left === x ? label : `‹ ${ending.title}`, left + 7, y, { size: 11, weight: 600 });
  write(pen, colours.soft, ending.message, left + width + 8, y, { size: 11, room: view.width - left - width - 16 });
}
