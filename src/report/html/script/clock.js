// Times and durations as text, in UTC or the reader's zone.

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const TICK_STEPS = [
  1, 2, 5, 10, 20, 50, 100, 200, 500,
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((times) => times * unit)),
  ...[1, 2, 3, 6, 12].map((times) => times * HOUR),
  ...[1, 2, 7, 14, 30, 90, 365].map((times) => times * DAY),
];

const clock = { isLocal: false };

/** @param {number} time */
const zoneOffset = (time) => (clock.isLocal ? -new Date(head.base + time).getTimezoneOffset() * MINUTE : 0);

/** @param {number} time */
const wallClock = (time) => new Date(Math.round(head.base + time + zoneOffset(time))).toISOString();

/** @param {number} time */
const dateOf = (time) => wallClock(time).slice(head.hasYear ? 0 : 5, 10);

/** Many sources know only whole seconds. @param {number} time */
const timeOfDay = (time) => wallClock(time).slice(11, 23).replace(".000", "");

/** With its date, if the evidence has more than one. @param {number} time */
function shortTime(time) {
  const dates = new Set([time, ...head.span].map((end) => dateOf(end ?? time)));
  return dates.size > 1 ? `${dateOf(time)} ${timeOfDay(time)}` : timeOfDay(time);
}

/** @param {number} time */
function zoneName(time) {
  if (!head.hasZone) return "(zone unknown)";
  const offset = zoneOffset(time);
  return clock.isLocal ? `UTC${offset < 0 ? "−" : "+"}${new Date(Math.abs(offset)).toISOString().slice(11, 16)}` : "UTC";
}

/** @param {number} length */
function duration(length) {
  if (length < SECOND) return `${Math.round(length)} ms`;
  const [unit, name] = length < 2 * MINUTE ? [SECOND, "s"] : length < 2 * HOUR ? [MINUTE, "min"] : length < 2 * DAY ? [HOUR, "h"] : [DAY, "d"];
  return `${Number((length / unit).toFixed(1))} ${name}`;
}

/**
 * Round times between two others, at most about `most` of them.
 * @param {number} from @param {number} to @param {number} most
 */
function ticks(from, to, most) {
  const least = (to - from) / most;
  const step = TICK_STEPS.find((candidate) => candidate >= least) ?? Math.ceil(least / DAY) * DAY;
  const shift = head.base + zoneOffset(from);
  const found = [];
  for (let time = Math.ceil((from + shift) / step) * step - shift; time <= to; time += step) {
    const text = wallClock(time).slice(11, step < SECOND ? 23 : step < MINUTE ? 19 : 16);
    found.push({ time, label: step >= DAY || text === "00:00" ? dateOf(time) : text });
  }
  return found;
}

/** A time or a stretch in a sentence, as `wording.rs` writes it. */
const WRITTEN_TIME = /(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d(?:\.\d+)?)(?: to (?:(\d{4}-\d\d-\d\d) )?(\d\d:\d\d:\d\d(?:\.\d+)?))? UTC/g;

/** @param {string} written @param {string} date @param {string} start @param {string | undefined} endDate @param {string | undefined} end */
function inChosenZone(written, date, start, endDate, end) {
  const [from, to] = [`${date}T${start}Z`, `${endDate ?? date}T${end ?? start}Z`].map((time) => Date.parse(time) - head.base);
  if (Number.isNaN(from + to)) return written;
  const until = end ? ` to ${dateOf(to) === dateOf(from) ? "" : `${dateOf(to)} `}${timeOfDay(to)}` : "";
  return `${dateOf(from)} ${timeOfDay(from)}${until} ${zoneName(to)}`;
}

/** @type {WeakMap<Node, string>} */
const writtenTexts = new WeakMap();

/** Rewrites the times in the text of the page. What is quoted from the evidence stays as it is. @param {Element} part */
function rewriteTimes(part) {
  const walker = document.createTreeWalker(part, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode());) {
    const [parent, written] = [node.parentElement, writtenTexts.get(node) ?? node.nodeValue ?? ""];
    if (!parent || !(parent instanceof HTMLTimeElement || written.includes(" UTC")) || parent.closest("pre, code, q, script")) continue;
    writtenTexts.set(node, written);
    node.nodeValue = clock.isLocal ? localText(written, parent) : written;
  }
}

/** @param {string} written @param {Element} parent */
function localText(written, parent) {
  if (!(parent instanceof HTMLTimeElement)) return written.replace(WRITTEN_TIME, inChosenZone);
  const time = Date.parse(parent.dateTime) - head.base;
  if (written === "UTC") return zoneName(time);
  return written.includes(".") ? shortTime(time) : shortTime(time).replace(/\.\d+$/, "");
}
