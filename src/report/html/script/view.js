// Which part of the picture is in sight, and what is selected.

const AXIS_HEIGHT = 30;
const RIGHT_MARGIN = 16;
const SHORTEST_VIEW = 10;

const scroller = element("scroller", HTMLDivElement);
const canvas = element("canvas", HTMLCanvasElement);

const view = {
  from: 0,
  to: SECOND,
  /** The first and last time in the rows that pass the filters, and how far what has not ended is known to go on. */
  bounds: { from: 0, to: SECOND, known: SECOND },
  width: 0,
  height: 0,
  /** The width of the labels. */
  gutter: 0,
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
const yOf = (row) => AXIS_HEIGHT + row.top - Math.round(scroller.scrollTop);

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

/** @param {number} factor @param {number} around */
function zoom(factor, around = view.moment?.time ?? (view.from + view.to) / 2) {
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

/** @param {Row[]} rows */
function boundsOf(rows) {
  let [from, known, due] = [Infinity, -Infinity, -Infinity];
  for (const { timed, finding, lane } of rows) {
    const isOpen = lane?.spans.some((span) => span[2] === null);
    from = Math.min(from, timed[0]?.time ?? from, finding?.from ?? from);
    known = Math.max(known, timed.at(-1)?.time ?? known, finding?.to ?? known, (isOpen ? head.end : null) ?? known);
    due = Math.max(due, finding?.skipped?.to ?? due);
  }
  return from <= known ? { from, to: Math.max(known, due), known } : view.bounds;
}

/** The row at a height of the canvas, and the moments within reach of a point on it. @param {number} x @param {number} y */
function hitAt(x, y) {
  const row = view.rows[partitionPoint(view.rows, (candidate) => yOf(candidate) <= y) - 1];
  if (!row || y < AXIS_HEIGHT || y > yOf(row) + row.height) return null;
  // Further to the right, since a request may be drawn a little before its time.
  const [first, end] = [x - 7, x + 14].map((edge) => partitionPoint(row.timed, (moment) => xOf(moment.time) < edge));
  if (x < view.gutter || row.kind === "finding") return { row, moments: [] };
  // A deployment's state lasts until the next.
  const isWithinState = first === end && row.kind === "deployment" && first;
  return { row, moments: row.timed.slice(isWithinState ? first - 1 : first, end) };
}
