// What the reader can do: filter, select, and go to a finding.

const search = element("search", HTMLInputElement);
const menus = { job: element("job", HTMLSelectElement), node: element("node", HTMLSelectElement), rule: element("rule", HTMLSelectElement) };

function resize() {
  view.width = scroller.clientWidth;
  view.height = scroller.clientHeight;
  view.gutter = clamp(Math.round(view.width / 4), 110, 250);
  canvas.style.height = `${view.height}px`;
  drawLegend();
  redraw();
}

function refilter() {
  const text = search.value.trim().toLowerCase();
  const { rows, height, allocCount } = layOut({ job: menus.job.value, node: menus.node.value, rule: menus.rule.value, text });
  Object.assign(view, { rows, bounds: boundsOf(rows) });
  // The canvas must not hold the scroller open at its former height.
  canvas.style.height = "0";
  element("content", HTMLDivElement).style.height = `${AXIS_HEIGHT + Math.max(height, 48)}px`;
  const lost = allocSlots.length - allocs.length;
  element("shown", HTMLOutputElement).value = `${allocCount < allocs.length ? `${allocCount} of ` : ""}${allocs.length} ` +
    `allocation${allocs.length === 1 ? "" : "s"}${lost ? `, ${lost} more left out for size` : ""}`;
  scroller.scrollTop = 0;
  resize();
  select(null, []);
  fit();
}

const findingsShown = () => {
  const shown = new Set(view.rows.map((row) => row.finding));
  return findings.filter((finding) => shown.has(finding));
};

/** @param {Row | null} row @param {TimedMoment[]} moments */
function select(row, moments) {
  Object.assign(view, { row, moment: moments[0] ?? null, finding: row?.finding ?? (row?.block.some((other) => other.finding === view.finding) ? view.finding : null) });
  const finding = row?.finding;
  showDetails(() => (finding ? findingDetails(finding) : row ? rowDetails(row, moments) : []));
  const shown = findingsShown();
  const position = view.finding ? `${shown.indexOf(view.finding) + 1} of ` : "";
  element("position", HTMLOutputElement).value = `${position}${shown.length} finding${shown.length === 1 ? "" : "s"}`;
  redraw();
}

/** Scrolls no further than it takes. @param {Row} first @param {Row} last */
function bringIntoSight(first, last = first) {
  const bottom = last.top + last.height + BLOCK_GAP + AXIS_HEIGHT;
  scroller.scrollTop = Math.min(first.top, Math.max(scroller.scrollTop, bottom - view.height));
}

/** @param {Finding} finding */
function goToFinding(finding) {
  if (!view.rows.some((row) => row.finding === finding)) {
    for (const filter of [search, ...Object.values(menus)]) filter.value = "";
    refilter();
  }
  const at = view.rows.findIndex((row) => row.finding === finding);
  const row = view.rows[at];
  if (!row) return;
  select(row, []);
  // With its job's heading and deployments above it, if there is room for both.
  scroller.scrollTop = view.rows.findLast((other, position) => position < at && other.kind === "job")?.top ?? 0;
  bringIntoSight(row.block[0] ?? row, row.block.at(-1));
  if (finding.time === null) return fit();
  const [from, to] = [Math.min(finding.from, finding.skipped?.from ?? Infinity), Math.max(finding.to, finding.skipped?.to ?? -Infinity)];
  const margin = Math.max((to - from) * 0.4, to > from ? 2 * SECOND : 10 * SECOND);
  showTime(from - margin, to + margin);
}

/** @param {number} direction */
function stepFinding(direction) {
  const shown = findingsShown();
  const at = view.finding ? shown.indexOf(view.finding) + direction : Math.min(direction, 0);
  const finding = shown.at(at % shown.length);
  if (!finding) return;
  goToFinding(finding);
  history.replaceState(null, "", `#finding-${finding.number}`);
}

/** @param {number} direction */
function stepRow(direction) {
  const at = view.row ? view.rows.indexOf(view.row) + direction : partitionPoint(view.rows, (row) => yOf(row) < AXIS_HEIGHT);
  const row = view.rows[at];
  if (!row) return;
  select(row, []);
  bringIntoSight(row);
}

/** @param {number} direction */
function stepMoment(direction) {
  const row = view.row;
  if (!row?.timed.length || row.finding) return pan((direction * plotWidth()) / 8);
  const at = view.moment ? row.timed.indexOf(view.moment) + direction : partitionPoint(row.timed, (moment) => moment.time < view.from);
  const moment = row.timed[clamp(at, 0, row.timed.length - 1)];
  if (!moment) return;
  select(row, [moment]);
  if (moment.time < view.from || moment.time > view.to) pan(xOf(moment.time) - view.gutter - plotWidth() / 2);
}

function followLink() {
  const finding = findings.find(({ number }) => location.hash === `#finding-${number}`);
  if (!finding) return false;
  goToFinding(finding);
  element("picture", HTMLElement).scrollIntoView({ block: "nearest" });
  return true;
}

function switchZone() {
  clock.isLocal = head.hasZone && !clock.isLocal;
  element("zone", HTMLButtonElement).textContent = clock.isLocal ? "Local" : "UTC";
  rewriteTimes();
  showDetails();
  redraw();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

const isDark = () => (document.documentElement.dataset.theme ?? (prefersDark.matches ? "dark" : "light")) === "dark";

function applyTheme() {
  element("theme", HTMLButtonElement).textContent = isDark() ? "Dark" : "Light";
  readColours();
  drawLegend();
  redraw();
}

function switchTheme() {
  document.documentElement.dataset.theme = isDark() ? "light" : "dark";
  applyTheme();
}
