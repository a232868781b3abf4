// Ties the pointer, the keyboard and the toolbar to those actions.

const ZOOM_STEP = 1.6;

/** @param {PointerEvent} event */
function showTip({ offsetX, offsetY, clientX, clientY }) {
  const LINES = 6;
  const tip = element("tip", HTMLDivElement);
  const hit = hitAt(offsetX, offsetY);
  const moments = hit?.moments ?? [];
  const lines = moments.slice(0, LINES).map(({ time, title, message }) => `${shortTime(time)}  ${title}  ${message.slice(0, 160)}`);
  tip.textContent = [...lines, ...(moments.length > LINES ? [`and ${moments.length - LINES} more`] : [])].join("\n");
  tip.hidden = !lines.length;
  tip.style.left = `${Math.max(0, Math.min(clientX + 12, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${clientY + 16}px`;
  canvas.style.cursor = hit && (lines.length || hit.row.finding || offsetX < view.gutter) ? "pointer" : "";
}

function listenToPointer() {
  /** Where each finger or button that is down was last. @type {Map<number, {x: number, y: number}>} */
  const held = new Map();
  let moved = 0;
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    moved = held.size ? Infinity : 0;
    held.set(event.pointerId, { x: event.clientX, y: event.clientY });
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    const [last, now] = [held.get(event.pointerId), { x: event.clientX, y: event.clientY }];
    if (!last) return showTip(event);
    held.set(event.pointerId, now);
    moved += Math.abs(last.x - now.x) + Math.abs(last.y - now.y);
    element("tip", HTMLDivElement).hidden = true;
    const other = [...held.values()].find((point) => point !== now);
    if (other) {
      // A pinch: the time under the other finger stays there.
      const [before, after] = [last, now].map(({ x, y }) => Math.max(20, Math.hypot(x - other.x, y - other.y)));
      return zoom(after / before, timeAt(other.x - canvas.getBoundingClientRect().left));
    }
    scrollRows(scroller.scrollTop + last.y - now.y);
    pan(last.x - now.x);
  });
  canvas.addEventListener("pointerup", (event) => {
    const hit = held.delete(event.pointerId) && moved < 5 ? hitAt(event.offsetX, event.offsetY) : null;
    if (!hit) return;
    select(hit.row, hit.moments);
    showAddress();
  });
  canvas.addEventListener("pointercancel", (event) => held.delete(event.pointerId));
  canvas.addEventListener("pointerleave", () => (element("tip", HTMLDivElement).hidden = true));
  canvas.addEventListener("dblclick", (event) => {
    const finding = hitAt(event.offsetX, event.offsetY)?.row.finding;
    if (finding) goToFinding(finding);
    else zoom(2 * ZOOM_STEP, timeAt(event.offsetX));
  });
  // The plain wheel keeps scrolling. A pinch on a touchpad arrives with Ctrl set.
  canvas.addEventListener("wheel", (event) => {
    if (event.ctrlKey || event.metaKey) zoom(Math.exp(-clamp(event.deltaY, -50, 50) / 100), timeAt(event.offsetX));
    else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(event.deltaX || event.deltaY);
    else return;
    event.preventDefault();
  }, { passive: false });
}

/** Each with its button and its keys. @type {[string, string[], () => void][]} */
const COMMANDS = [
  ["zoom-in", ["+", "="], () => zoom(ZOOM_STEP)],
  ["zoom-out", ["-"], () => zoom(1 / ZOOM_STEP)],
  ["fit", ["0"], fit],
  ["next", ["n"], () => stepFinding(1)],
  ["previous", ["p"], () => stepFinding(-1)],
  ["clear", [], () => {
    clearFilters();
    // The button is gone now.
    search.focus();
  }],
  ["zone", ["u"], switchZone],
  ["theme", ["t"], switchTheme],
];

/** @param {KeyboardEvent} event @returns {(() => void) | undefined} */
function commandOf({ key, shiftKey, target }) {
  if (key === "/") return () => search.focus();
  if (key === "Escape") return () => select(null, []);
  // Elsewhere on the page, the arrows keep their usual meaning.
  if (target === scroller && key.startsWith("Arrow")) {
    const direction = key === "ArrowDown" || key === "ArrowRight" ? 1 : -1;
    if (key === "ArrowUp" || key === "ArrowDown") return () => stepRow(direction);
    return shiftKey ? () => pan((direction * plotWidth()) / 8) : () => stepMoment(direction);
  }
  return COMMANDS.find(([, keys]) => keys.includes(key))?.[2];
}

/** @param {() => void} action */
function perform(action) {
  const before = view.finding;
  action();
  if (view.finding !== before) showAddress();
}

function listenToControls() {
  for (const [id, , action] of COMMANDS) element(id, HTMLButtonElement).addEventListener("click", () => perform(action));
  for (const control of filterControls) control.addEventListener("input", () => perform(refilter));
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
    const command = isTyping || event.ctrlKey || event.metaKey || event.altKey ? undefined : commandOf(event);
    if (!command) return;
    event.preventDefault();
    perform(command);
  });
  addEventListener("hashchange", followLink);
  // A link to the address that is already shown changes nothing by itself.
  document.addEventListener("click", ({ target }) => target instanceof HTMLAnchorElement && target.href === location.href && followLink());
  scroller.addEventListener("scroll", () => {
    view.top = Math.round(scroller.scrollTop);
    redraw();
  });
  addEventListener("beforeprint", drawSheets);
  addEventListener("afterprint", dropSheets);
  prefersDark.addEventListener("change", applyTheme);
  new ResizeObserver(resize).observe(scroller);
}
