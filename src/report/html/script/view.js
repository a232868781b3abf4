// Which part of the picture is in sight, and what is selected.

const AXIS_HEIGHT = 30;
const RIGHT_MARGIN = 16;
const SHORTEST_VIEW = 10;
const NARROW = 640;

const scroller = element("scroller", HTMLDivElement);
const canvas = element("canvas", HTMLCanvasElement);

const view = {
  from: 0,
  to: SECOND,
  /** The first and last time in the rows that pass the filters, and how far what has not ended is known to go on. */
  bounds: { from: 0, to: SECOND, known: SECOND },
  /** False if nothing in those rows has a time. */
  hasTime: true,
  /** How far the rows are scrolled. */
  top: 0,
  width: 0,
  height: 0,
  /** The width of the labels. */
  gutter: 0,
  /** The room for a label above each row, where there is none beside it. */
  nameHeight: 0,
  /** Those that pass the filters. @type {Finding[]} */
  findings: [],
  /** @type {Row[]} */
  rows: [],
  /** @type {Row | null} */
  row: null,
  /** @type {TimedMoment | null} */
  moment: null,
  /** @type {Finding | null} */
  finding: null,
};

const plotWidth = () => Math.max(1, view.width - view.gutter - RIGHT_MARGIN);

/** @param {number} time */
const xOf = (time) => view.gutter + ((time - view.from) / (view.to - view.from)) * plotWidth();

/** @param {number} x */
const timeAt = (x) => view.from + ((x - view.gutter) / plotWidth()) * (view.to - view.from);

/** @param {Row} row */
const yOf = (row) => AXIS_HEIGHT + row.top - view.top;

/** @param {number} value @param {number} least @param {number} most */
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

/** Keeps some of the evidence in sight. @param {number} from @param {number} to */
function showTime(from, to) {
  const whole = view.bounds.to - view.bounds.from;
  const length = clamp(to - from, SHORTEST_VIEW, Math.max(4 * whole, MINUTE));
  const middle = clamp((from + to) / 2, view.bounds.from - length / 3, view.bounds.to + length / 3);
  [view.from, view.to] = [middle - length / 2, middle + length / 2];
  redraw();
}

/** Lays the rows out for a width, and returns their height. @param {number} width */
function setWidth(width) {
  const isNarrow = width < NARROW;
  Object.assign(view, { width, gutter: isNarrow ? 8 : Math.min(Math.round(width / 4), 280), nameHeight: isNarrow ? NAME_HEIGHT : 0 });
  return stack(view.rows, view.nameHeight);
}

/** @param {number} top */
function scrollRows(top) {
  scroller.scrollTop = top;
  view.top = Math.round(scroller.scrollTop);
  redraw();
}

/** What a zoom keeps in its place: what is selected, or else the event that is nearest to the middle. */
function timeOfInterest() {
  const middle = (view.from + view.to) / 2;
  const events = rowsInSight().flatMap(momentsInSight).map(({ time }) => time).sort((a, b) => Math.abs(a - middle) - Math.abs(b - middle));
  return [view.moment?.time, view.finding?.time, ...events].find((time) => typeof time === "number" && time >= view.from && time <= view.to) ?? middle;
}

/** @param {number} factor @param {number} around */
function zoom(factor, around = timeOfInterest()) {
  const pivot = clamp(around, view.from, view.to);
  const scale = Math.max(1 / factor, SHORTEST_VIEW / (view.to - view.from));
  showTime(pivot - (pivot - view.from) * scale, pivot + (view.to - pivot) * scale);
}

/** @param {number} pixels */
function pan(pixels) {
  const shift = (pixels / plotWidth()) * (view.to - view.from);
  showTime(view.from + shift, view.to + shift);
}

function fit() {
  const margin = Math.max((view.bounds.to - view.bounds.from) / 25, SHORTEST_VIEW);
  showTime(view.bounds.from - margin, view.bounds.to + 2 * margin);
}

/** Null if they have no time. @param {Row[]} rows */
function boundsOf(rows) {
  let [from, known, due] = [Infinity, -Infinity, -Infinity];
  for (const { timed, finding, lane } of rows) {
    const isOpen = lane?.spans.some((span) => span[2] === null);
    from = Math.min(from, timed[0]?.time ?? from, finding?.from ?? from);
    known = Math.max(known, timed.at(-1)?.time ?? known, finding?.to ?? known, (isOpen ? head.end : null) ?? known);
    due = Math.max(due, finding?.skipped?.to ?? due);
  }
  return from <= known ? { from, to: Math.max(known, due), known } : null;
}

/** The row at a height of the canvas, and the moments within reach of a point on it. @param {number} x @param {number} y */
function hitAt(x, y) {
  const row = view.rows[partitionPoint(view.rows, (candidate) => yOf(candidate) - view.nameHeight <= y) - 1];
  if (!row || y < AXIS_HEIGHT + ROW_HEIGHTS.job || y > yOf(row) + row.height) return null;
  // Further to the right, since a request may be drawn a little before its time.
  const [first, end] = [x - 7, x + 14].map((edge) => partitionPoint(row.timed, (moment) => xOf(moment.time) < edge));
  if (x < view.gutter || y < yOf(row) || row.kind === "finding") return { row, moments: [] };
  // A deployment's state lasts until the next.
  const isWithinState = first === end && row.kind === "deployment" && first;
  return { row, moments: row.timed.slice(isWithinState ? first - 1 : first, end) };
}
