// What the reader can do: filter, select, and go to a finding.

const search = element("search", HTMLInputElement);
const menus = {
  job: element("job", HTMLSelectElement),
  node: element("node", HTMLSelectElement),
  rule: element("rule", HTMLSelectElement),
  severity: element("severity", HTMLSelectElement),
};
const filterControls = [search, ...Object.values(menus)];

function resize() {
  // A print hides it.
  if (!scroller.clientWidth) return;
  // The canvas must not hold the scroller open at its former height.
  canvas.style.height = "0";
  element("content", HTMLDivElement).style.height = `${AXIS_HEIGHT + Math.max(setWidth(scroller.clientWidth), 48)}px`;
  view.height = scroller.clientHeight;
  canvas.style.height = `${view.height}px`;
  scrollRows(scroller.scrollTop);
}

function describeFilters() {
  const set = filterControls.filter(({ value }) => value.trim());
  return set.length ? `Filtered by ${set.map(({ id, value }) => `${id} "${value}"`).join(", ")}` : "";
}

function refilter() {
  const { job, node, rule, severity } = menus;
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const shown = applyFilters({ job: job.value, node: node.value, rule: rule.value, severity: severity.value, words });
  const rows = rowsOf(shown);
  const bounds = boundsOf(rows);
  Object.assign(view, { rows, findings: [...shown.findings], bounds: bounds ?? view.bounds, hasTime: bounds !== null });
  const [all, lost] = [Math.max(head.allocations, allocSlots.length), allocSlots.length - allocs.length];
  element("shown", HTMLOutputElement).value =
    `${shown.allocs.length < all ? `${shown.allocs.length} of ` : ""}${count(all, "allocation")}${lost ? `; ${lost} left out for size` : ""}`;
  element("clear", HTMLButtonElement).hidden = !describeFilters();
  filterCards();
  resize();
  scrollRows(0);
  select(null, []);
  fit();
}

function filterCards() {
  const [wanted, filters] = [new Set(view.findings.map((finding) => `incident-${finding.incident}`)), describeFilters()];
  const cards = [...document.querySelectorAll("article")];
  for (const card of cards) card.hidden = Boolean(filters) && !wanted.has(card.id);
  const shown = cards.filter((card) => !card.hidden).length;
  document.getElementById("cards-shown")?.replaceChildren(filters && `${shown} of ${count(cards.length, "incident")}. ${filters}.`);
}

function clearFilters() {
  for (const control of filterControls) control.value = "";
  refilter();
}

/** @param {Row | null} row @param {TimedMoment[]} moments */
function select(row, moments) {
  Object.assign(view, { row, moment: moments[0] ?? null, finding: row?.finding ?? (row?.block.some((other) => other.finding === view.finding) ? view.finding : null) });
  const finding = row?.finding;
  showDetails(() => (finding ? findingDetails(finding) : row ? rowDetails(row, moments) : []));
  const position = view.finding ? `${view.findings.indexOf(view.finding) + 1} of ` : "";
  element("position", HTMLOutputElement).value = position + count(view.findings.length, "finding");
  redraw();
}

/** Scrolls no further than it takes. @param {Row} first @param {Row} last */
function bringIntoSight(first, last = first) {
  const bottom = last.top + last.height + BLOCK_GAP + AXIS_HEIGHT;
  scrollRows(Math.min(first.top - view.nameHeight - ROW_HEIGHTS.job, Math.max(view.top, bottom - view.height)));
}

/** @param {Finding} finding */
function goToFinding(finding) {
  if (!view.findings.includes(finding)) clearFilters();
  const row = view.rows.find((candidate) => candidate.finding === finding);
  if (!row) return;
  select(row, []);
  // With its job's heading and deployments above it, if there is room for both.
  scrollRows(row.heading?.top ?? 0);
  bringIntoSight(row.block[0] ?? row, row.block.at(-1));
  bringIntoSight(row);
  if (finding.time === null) return fit();
  const [from, to] = [Math.min(finding.from, finding.skipped?.from ?? Infinity), Math.max(finding.to, finding.skipped?.to ?? -Infinity)];
  const margin = Math.max((to - from) * 0.4, to > from ? 2 * SECOND : 10 * SECOND);
  showTime(from - margin, to + margin);
}

/** @param {number} direction */
function stepFinding(direction) {
  const shown = view.findings;
  const at = view.finding ? shown.indexOf(view.finding) + direction : Math.min(direction, 0);
  const finding = shown.at(at % shown.length);
  if (finding) goToFinding(finding);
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

/** Makes the address a link to the finding that is selected. */
function showAddress() {
  if (view.finding) history.replaceState(null, "", `#finding-${view.finding.number}`);
  else if (location.hash.startsWith("#finding-")) history.replaceState(null, "", location.href.split("#")[0]);
  element("bad-link", HTMLParagraphElement).hidden = true;
}

function followLink() {
  const [finding, target] = [findings.find(({ number }) => location.hash === `#finding-${number}`), document.getElementById(location.hash.slice(1))];
  const notice = element("bad-link", HTMLParagraphElement);
  notice.hidden = Boolean(finding || target || !location.hash);
  if (finding) {
    goToFinding(finding);
    element("picture", HTMLElement).scrollIntoView();
    scroller.focus({ preventScroll: true });
  } else if (target?.hidden && target.matches("article")) {
    clearFilters();
    target.scrollIntoView();
  } else if (!notice.hidden) {
    notice.textContent = `The link asks for ${location.hash.slice(1).replace("-", " ")}, which is not in this report.`;
    select(null, []);
    scrollTo(0, 0);
  }
}

function switchZone() {
  clock.isLocal = head.hasZone && !clock.isLocal;
  element("zone", HTMLButtonElement).textContent = clock.isLocal ? "Local" : "UTC";
  rewriteTimes(document.body);
  showDetails();
  redraw();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

const isDark = () => (document.documentElement.dataset.theme ?? (prefersDark.matches ? "dark" : "light")) === "dark";

function applyTheme() {
  element("theme", HTMLButtonElement).textContent = isDark() ? "Dark" : "Light";
  readColours(canvas);
  drawLegend();
  redraw();
}

function switchTheme() {
  document.documentElement.dataset.theme = isDark() ? "light" : "dark";
  applyTheme();
}
