// Ties the pointer, the keyboard and the toolbar to those actions.

const ZOOM_STEP = 1.6;

/** @param {PointerEvent} event */
function showTip({ offsetX, offsetY, clientX, clientY }) {
  const LINES = 6;
  const tip = element("tip", HTMLDivElement);
  const hit = hitAt(offsetX, offsetY);
  const moments = hit?.moments ?? [];
  const lines = moments.slice(0, LINES).map(({ time, title, message }) => `${timeOfDay(time)}  ${title}  ${message.slice(0, 160)}`);
  tip.textContent = [...lines, ...(moments.length > LINES ? [`and ${moments.length - LINES} more`] : [])].join("\n");
  tip.hidden = !lines.length;
  tip.style.left = `${Math.max(0, Math.min(clientX + 12, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${clientY + 16}px`;
  canvas.style.cursor = hit && (lines.length || hit.row.finding || offsetX < view.gutter) ? "pointer" : "";
}

function listenToPointer() {
  /** @type {{x: number, y: number, moved: number} | null} */
  let drag = null;
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    drag = { x: event.clientX, y: event.clientY, moved: 0 };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!drag) return showTip(event);
    const [dx, dy] = [drag.x - event.clientX, drag.y - event.clientY];
    drag = { x: event.clientX, y: event.clientY, moved: drag.moved + Math.abs(dx) + Math.abs(dy) };
    element("tip", HTMLDivElement).hidden = true;
    scroller.scrollTop += dy;
    pan(dx);
  });
  canvas.addEventListener("pointerup", (event) => {
    const hit = drag && drag.moved < 5 ? hitAt(event.offsetX, event.offsetY) : null;
    if (hit) select(hit.row, hit.moments);
    drag = null;
  });
  canvas.addEventListener("pointercancel", () => (drag = null));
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

function listenToControls() {
  for (const [id, , action] of COMMANDS) element(id, HTMLButtonElement).addEventListener("click", () => action());
  for (const filter of [search, ...Object.values(menus)]) filter.addEventListener("input", refilter);
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
    const command = isTyping || event.ctrlKey || event.metaKey || event.altKey ? undefined : commandOf(event);
    if (!command) return;
    event.preventDefault();
    command();
  });
  addEventListener("hashchange", followLink);
  // A link to the address that is already shown changes nothing by itself.
  document.addEventListener("click", ({ target }) => target instanceof HTMLAnchorElement && target.hash === location.hash && followLink());
  scroller.addEventListener("scroll", redraw);
  prefersDark.addEventListener("change", applyTheme);
  new ResizeObserver(resize).observe(scroller);
}
