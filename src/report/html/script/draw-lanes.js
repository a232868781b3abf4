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

/** The stretches above each row's bar that have a label in this frame. @type {Map<Row, [number, number][]>} */
const labelled = new Map();

/** Takes the room for a label, unless another has it. @param {Row} row @param {number} from @param {number} to */
function claim(row, from, to) {
  const taken = labelled.get(row) ?? [];
  const isFree = taken.every(([otherFrom, otherTo]) => to < otherFrom || from > otherTo);
  if (isFree) labelled.set(row, [...taken, [from, to]]);
  return isFree;
}

/** The spans that have a pixel of their own, with their edges. @param {Row} row */
function spansInSight({ lane }) {
  /** @type {Partial<Record<Phase, number>>} */
  const drawnTo = {};
  const found = [];
  for (const [phase, start, end] of lane?.spans ?? []) {
    const [from, to] = [nearX(start), nearX(end ?? Math.max(start, view.bounds.known))];
    if (to < view.gutter || from > view.width || Math.ceil(to) === drawnTo[phase]) continue;
    drawnTo[phase] = Math.ceil(to);
    found.push({ phase, from, to, length: end === null ? null : end - start });
  }
  return found;
}

/** @param {Pen} pen @param {Row} row */
function drawLane(pen, row) {
  const y = barY(row);
  for (const { phase, from, to, length } of spansInSight(row)) {
    drawPhase(pen, phase, from, to, y);
    if (length === null) write(pen, colours.soft, "›››", to + 3, y - 1);
  }
  const inSight = momentsInSight(row);
  for (const glyph of /** @type {const} */ (["other", "request", "exit", "start"])) {
    let lastX = -Infinity;
    inSight.forEach((moment, at) => {
      if ((GLYPHS.get(moment.title) ?? "other") !== glyph || xOf(moment.time) - lastX < 4) return;
      lastX = xOf(moment.time);
      // A request and an exit at one pixel both stay legible.
      const exit = inSight.slice(at + 1, at + 3).find((next) => glyph === "request" && GLYPHS.get(next.title) === "exit");
      drawGlyph(pen, glyph, exit ? Math.min(lastX, xOf(exit.time) - 11) : lastX, y);
    });
  }
}

/** Names the phases in the room that findings have left. A delay, drawn on top, goes first. @param {Pen} pen @param {Row} row */
function drawPhaseNames(pen, row) {
  for (const { phase, from, to, length } of spansInSight(row).reverse()) {
    const [left, right] = [Math.max(from, view.gutter), Math.min(to, view.width)];
    if (phase === "running" || right - left < 50) continue;
    const label = length === null ? PHASE_NAMES[phase] : `${PHASE_NAMES[phase]} ${duration(length)}`;
    const width = measure(pen, label, 11);
    const x = (left + right - width) / 2;
    if (x > left && claim(row, x - 8, x + width + 8)) write(pen, colours.soft, label, x, barY(row) - 15, { size: 11 });
  }
}

/** Verdicts, losses and client restarts, each with a line down through the lanes. @param {Pen} pen @param {Row} row */
function drawMarks(pen, row) {
  const [y, last] = [barY(row), row.block.at(-1) ?? row];
  const inSight = momentsInSight(row).filter(({ time }) => xOf(time) > view.gutter + 6);
  inSight.forEach(({ time, title }, at) => {
    const x = xOf(time);
    const [colour, sign] = title === "healthy" ? [colours.healthy, "✓"] : title === "unhealthy" || title === "lost" ? [colours.error, "✕"] : [colours.info, "↻"];
    strokeLines(pen, colour, [[x, y, x, yOf(last) + last.height]], 1.5, [3, 2]);
    fillBox(pen, colour, x - 8, y - 8, 16, 16, { radius: 4 });
    write(pen, colours.paper, sign, x - measure(pen, sign, 12, 600) / 2, y, { weight: 600 });
    const next = inSight[at + 1];
    claim(row, x - 8, x + 12 + write(pen, colour, title, x + 12, y, { weight: 600, room: (next ? xOf(next.time) - 10 : view.width) - x - 12 }));
  });
}

/** Kept free at the right edge for the label of a deployment's end. */
const ENDING_WIDTH = 100;

/** @param {Pen} pen @param {Row} row */
function drawDeployment(pen, row) {
  const y = barY(row);
  const ending = row.timed.find((state) => ["successful", "failed", "cancelled"].includes(state.title));
  const course = row.timed.filter((state) => state !== ending && state.time <= (ending?.time ?? Infinity));
  const began = row.deployment?.began ?? Infinity;
  if (began < (row.timed[0]?.time ?? -Infinity) - SECOND) course.unshift({ time: began, title: "running", message: "under way", sources: [], unquoted: 0 });
  course.forEach((state, at) => {
    const [from, to] = [nearX(state.time), nearX((course[at + 1] ?? ending)?.time ?? view.bounds.known)];
    if (to < view.gutter || from > view.width) return;
    fillBox(pen, colours.info, from, y - 9, Math.max(1, to - from - 1), 18, { alpha: 0.18, radius: 3 });
    const left = Math.max(from, view.gutter) + 6;
    const text = state.title === "running" ? state.message : `${state.title}: ${state.message}`;
    if (measure(pen, text, 11) < Math.min(to, view.width - (ending ? ENDING_WIDTH : 0)) - left - 4) write(pen, colours.ink, text, left, y, { size: 11 });
  });
  if (!ending) {
    const last = row.moments.at(-1);
    if (last && !isTimed(last)) write(pen, colours.soft, `${last.title}: ${last.message} (time unknown)`, view.gutter + 8, y - (course.length ? 18 : 0), { room: plotWidth() });
    return;
  }
  const x = xOf(ending.time);
  const [colour, sign] = ending.title === "successful" ? [colours.healthy, "✓"] : ending.title === "failed" ? [colours.error, "✕"] : [colours.info, "–"];
  const label = `${sign} ${ending.title}`;
  const width = measure(pen, label, 11, 600) + 14;
  // An ending that is out of sight still says how things stand.
  if (x > view.width - 12) {
    const text = `${ending.title} at ${shortTime(ending.time).replace(/\.\d+$/, "")} ›`;
    const left = view.width - measure(pen, text, 11, 600) - 8;
    if (claim(row, left, view.width)) write(pen, colour, text, left, yOf(row) + 8, { size: 11, weight: 600 });
    return;
  }
  const isInSight = x >= view.gutter + 6;
  const left = clamp(x, view.gutter + 6, view.width - width);
  if (isInSight) fillBox(pen, colour, left, y - 9, width, 18, { radius: 4 });
  write(pen, isInSight ? colours.paper : colours.soft, isInSight ? label : `‹ ${ending.title}`, left + 7, y, { size: 11, weight: 600 });
  write(pen, colours.soft, ending.message, left + width + 8, y, { size: 11, room: view.width - left - width - 16 });
}
