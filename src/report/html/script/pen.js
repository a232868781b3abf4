// The theme's colours and the shapes that the picture and its legend share.

/** @typedef {CanvasRenderingContext2D} Pen */

const COLOUR_NAMES = /** @type {const} */ ([
  "paper", "shade", "line", "ink", "soft", "link", "running", "stopping", "delay", "backoff", "healthy",
  "critical", "error", "warning", "info",
]);
const colours = /** @type {Record<(typeof COLOUR_NAMES)[number], string>} */ ({});
const FONT = getComputedStyle(document.body).fontFamily;
const BAR_HEIGHT = 14;

/** A canvas cannot resolve `light-dark()`, but an element can. @param {HTMLElement} probe */
function readColours(probe) {
  for (const name of COLOUR_NAMES) {
    probe.style.color = `var(--${name})`;
    colours[name] = getComputedStyle(probe).color;
  }
}

/** Sizes a canvas, which also clears it. @param {HTMLCanvasElement} target @param {number} width @param {number} height */
function penOf(target, width, height, scale = devicePixelRatio) {
  const pen = /** @type {Pen} */ (target.getContext("2d"));
  target.width = Math.round(width * scale);
  target.height = Math.round(height * scale);
  pen.scale(scale, scale);
  pen.textBaseline = "middle";
  return pen;
}

/** @param {Pen} pen @param {string} colour @param {number} x @param {number} y @param {number} width @param {number} height */
function fillBox(pen, colour, x, y, width, height, { alpha = 1, radius = 0 } = {}) {
  pen.globalAlpha = alpha;
  pen.fillStyle = colour;
  pen.beginPath();
  pen.roundRect(x, y, width, height, radius);
  pen.fill();
  pen.globalAlpha = 1;
}

/** @param {Pen} pen @param {string} colour @param {[number, number, number, number][]} lines @param {number[]} dash */
function strokeLines(pen, colour, lines, width = 1, dash = []) {
  pen.strokeStyle = colour;
  pen.lineWidth = width;
  pen.setLineDash(dash);
  pen.beginPath();
  for (const [x, y, toX, toY] of lines) {
    pen.moveTo(x, y);
    pen.lineTo(toX, toY);
  }
  pen.stroke();
  pen.setLineDash([]);
}

/** Also sets the font. @param {Pen} pen @param {string} text */
function measure(pen, text, size = 12, weight = 400) {
  pen.font = `${weight} ${size}px ${FONT}`;
  return pen.measureText(text).width;
}

/**
 * Writes as much of a text as has room, and returns its width. Names often differ only at their end, so they keep that.
 * @param {Pen} pen @param {string} colour @param {string} text @param {number} x @param {number} y
 */
function write(pen, colour, text, x, y, { room = Infinity, size = 12, weight = 400, isName = false } = {}) {
  if (!text || room <= 0) return 0;
  let [shown, width] = [text, measure(pen, text, size, weight)];
  for (let length = text.length; width > room;) {
    length = Math.min(length - 1, Math.floor((length * room) / width));
    if (length < 2) return 0;
    const tail = isName ? length >> 1 : 0;
    shown = `${text.slice(0, length - tail)}…${text.slice(text.length - tail)}`;
    width = measure(pen, shown, size, weight);
  }
  pen.fillStyle = colour;
  pen.fillText(shown, x, y + 0.5);
  return width;
}

/** @param {Pen} pen @param {Phase} phase @param {number} from @param {number} to @param {number} y The middle of the bar. */
function drawPhase(pen, phase, from, to, y) {
  const [top, width] = [y - BAR_HEIGHT / 2, Math.max(1, to - from)];
  if (phase === "waiting") return strokeLines(pen, colours.soft, [[from, y, to, y]], 2, [2, 3]);
  if (phase === "running" || phase === "stopping") return fillBox(pen, colours[phase], from, top, width, BAR_HEIGHT);
  fillBox(pen, colours.paper, from, top, width, BAR_HEIGHT);
  fillBox(pen, colours[phase], from, top, width, BAR_HEIGHT, { alpha: width < 4 ? 1 : 0.18 });
  const slant = phase === "backoff" ? BAR_HEIGHT / 2 : 0;
  /** @type {[number, number, number, number][]} */
  const stripes = [];
  for (let x = Math.round(from); x + slant <= to; x += 6) stripes.push([x, top + BAR_HEIGHT, x + slant, top]);
  strokeLines(pen, colours[phase], stripes, phase === "delay" ? 2 : 1.3);
}

/** @param {Pen} pen @param {string} colour @param {number} from @param {number} to @param {number} top @param {number} height */
function drawSkipped(pen, colour, from, to, top, height) {
  fillBox(pen, colour, from, top, to - from, height, { alpha: 0.13 });
  const bottom = top + height;
  strokeLines(pen, colour, [[from, top, to, top], [to, top, to, bottom], [from, bottom, to, bottom], [from, top, from, bottom]], 1.5, [5, 3]);
}

/** @typedef {"start" | "request" | "exit" | "other"} Glyph */
/** @type {Map<string, Glyph>} */
const GLYPHS = new Map([
  ["Started", "start"], ["Restart Signaled", "request"], ["Killing", "request"],
  ["Terminated", "exit"], ["Killed", "exit"], ["Driver Failure", "exit"], ["Setup Failure", "exit"],
]);

/** @param {Pen} pen @param {Glyph} glyph @param {number} x @param {number} y */
function drawGlyph(pen, glyph, x, y) {
  if (glyph === "exit") {
    strokeLines(pen, colours.paper, [[x - 5, y - 5, x + 5, y + 5], [x - 5, y + 5, x + 5, y - 5]], 5);
    return strokeLines(pen, colours.ink, [[x - 4, y - 4, x + 4, y + 4], [x - 4, y + 4, x + 4, y - 4]], 2);
  }
  pen.beginPath();
  if (glyph === "request") for (const [dx, dy] of [[0, -8], [7, 0], [0, 8], [-7, 0]]) pen.lineTo(x + dx, y + dy);
  else pen.arc(x, y, glyph === "start" ? 5.5 : 3, 0, 2 * Math.PI);
  pen.closePath();
  [pen.fillStyle, pen.strokeStyle] = glyph === "start" ? [colours.ink, colours.paper] : [colours.paper, glyph === "other" ? colours.soft : colours.ink];
  pen.lineWidth = 1.5;
  pen.fill();
  pen.stroke();
}
