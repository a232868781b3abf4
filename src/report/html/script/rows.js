// Lays out what passes the filters as rows: by job, its deployments, then each allocation with a lane for each task.

/**
 * @typedef {object} Row
 * @property {"job" | "finding" | "deployment" | "alloc" | "lane"} kind
 * @property {string} label
 * @property {string} remark
 * @property {Moment[]} moments
 * @property {TimedMoment[]} timed The moments that can be drawn, in time order.
 * @property {number} top
 * @property {number} height
 * @property {Row[]} block The rows of its allocation or deployment, itself included.
 * @property {Row} [heading] The row of its job.
 * @property {Alloc} [alloc]
 * @property {Deployment} [deployment]
 * @property {Lane} [lane]
 * @property {Finding} [finding]
 */
/** @typedef {{job: string, node: string, rule: string, severity: string, words: string[]}} Filters */

const ROW_HEIGHTS = { job: 28, finding: 28, deployment: 38, alloc: 26, lane: 36 };
const BLOCK_GAP = 8;
/** On a narrow screen, the name of a row has a line of its own above it. */
const NAME_HEIGHT = 18;

/** @type {WeakMap<object, string>} */
const searchTexts = new WeakMap();

/** @param {Moment[]} moments */
const wordsOf = (moments) => moments.map((moment) => `${moment.title}\n${moment.message}`).join("\n");

/** @param {Alloc} alloc */
function wordsOfAlloc(alloc) {
  return [alloc.id, alloc.about, wordsOf(alloc.marks), ...alloc.lanes.map((lane) => `${lane.name}\n${wordsOf(lane.events)}`)].join("\n");
}

/** @param {Deployment} deployment */
const wordsOfDeployment = ({ id, job, states }) => [id, job, wordsOf(states)].join("\n");

/** @param {Finding} finding */
function wordsOfFinding({ severity, rule, headline, subject, causes, task, steps, alloc, allocs: concerned, deployment }) {
  const home = [alloc && wordsOfAlloc(alloc), deployment && wordsOfDeployment(deployment)];
  return [severity, rule, headline, subject, causes, task, wordsOf(steps), ...home, ...concerned.flatMap(({ id, job }) => [id, job])].join("\n");
}

/**
 * @template {object} T
 * @param {T} subject @param {(subject: T) => string} textOf @param {string[]} words
 */
function mentions(subject, textOf, words) {
  if (words.length && !searchTexts.has(subject)) searchTexts.set(subject, textOf(subject).toLowerCase());
  return words.every((word) => searchTexts.get(subject)?.includes(word));
}

/** A finding is also with the jobs and nodes of the allocations that it concerns. @param {Filters} filters */
function applyFilters({ job, node, rule, severity, words }) {
  /** @param {{job: string, node?: string}} subject */
  const isThere = (subject) => (!job || subject.job === job) && (!node || subject.node === node);
  const found = new Set(findings.filter((finding) =>
    (!rule || finding.rule === rule) && (!severity || finding.severity === severity) &&
    [finding, ...finding.allocs].some(isThere) && mentions(finding, wordsOfFinding, words)));
  /** @param {Finding[]} own */
  const hasFinding = (own) => own.some((finding) => found.has(finding));
  const needsFinding = Boolean(rule || severity);
  const shownAllocs = allocs.filter((alloc) => isThere(alloc) && (hasFinding(alloc.concerns) || (!needsFinding && mentions(alloc, wordsOfAlloc, words))));
  const jobs = new Set(shownAllocs.map((alloc) => alloc.job));
  const shownDeployments = deployments.filter((deployment) => jobs.has(deployment.job) ||
    (isThere(deployment) && (hasFinding(deployment.findings) || (!needsFinding && mentions(deployment, wordsOfDeployment, words)))));
  return { findings: found, allocs: shownAllocs, deployments: shownDeployments };
}

/**
 * @param {Row["kind"]} kind @param {string} label @param {string} remark @param {Moment[]} moments
 * @returns {Row}
 */
function newRow(kind, label, remark, moments) {
  const timed = moments.filter(isTimed).sort((a, b) => a.time - b.time);
  return { kind, label, remark, moments, timed, top: 0, height: ROW_HEIGHTS[kind], block: [] };
}

/** @param {Finding} finding @returns {Row} */
const findingRow = (finding) => ({ ...newRow("finding", finding.rule, "", finding.steps), finding });

/** @param {Alloc} alloc @returns {Row[]} */
const allocRows = (alloc) => [
  { ...newRow("alloc", alloc.id.slice(0, 8) || "no id", [alloc.group, alloc.node].filter(Boolean).join(" · "), alloc.marks), alloc },
  ...alloc.lanes.map((lane) => ({ ...newRow("lane", lane.name || "unnamed", lane.role, lane.events), alloc, lane })),
];

/** @param {ReturnType<typeof applyFilters>} shown */
function rowsOf(shown) {
  /** @type {Map<string, Row[][]>} */
  const blocksOfJob = new Map();
  /** @param {string} job @param {Finding[]} found @param {Row[]} own */
  const add = (job, found, own) => {
    if (!blocksOfJob.has(job)) blocksOfJob.set(job, []);
    blocksOfJob.get(job)?.push([...found.filter((finding) => shown.findings.has(finding)).map(findingRow), ...own]);
  };
  const housed = new Set([...shown.allocs, ...shown.deployments].flatMap((home) => home.findings));
  for (const finding of shown.findings) {
    if (!housed.has(finding)) add(finding.job, [finding], [newRow("lane", finding.node || "evidence", "", finding.steps)]);
  }
  for (const deployment of shown.deployments) {
    const { id, job, version, states, findings: found } = deployment;
    const row = newRow("deployment", `deployment ${id.slice(0, 8)}`, version === null ? "" : `v${version}`, states);
    add(job, found, [{ ...row, deployment }]);
  }
  for (const alloc of shown.allocs) add(alloc.job, alloc.findings, allocRows(alloc));

  return [...blocksOfJob].sort(([a], [b]) => (a < b ? -1 : 1)).flatMap(([job, blocks]) => {
    const heading = newRow("job", job ? `job ${job}` : "no job, or job not known", "", []);
    return [[heading], ...blocks].flatMap((block) => block.map((row) => Object.assign(row, { block, heading })));
  });
}

/** Gives each row its place, and returns the height of all. @param {Row[]} rows @param {number} nameHeight */
function stack(rows, nameHeight) {
  let height = 0;
  for (const row of rows) {
    row.top = height + (row.kind === "job" ? 0 : nameHeight);
    height = row.top + row.height + (row.kind === "job" ? BLOCK_GAP / 2 : row === row.block.at(-1) ? BLOCK_GAP : 0);
  }
  return height;
}

/**
 * How many items at the start of a sorted list pass a test.
 * @template T
 * @param {T[]} items @param {(item: T) => boolean} isBefore
 */
function partitionPoint(items, isBefore) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isBefore(/** @type {T} */ (items[middle]))) low = middle + 1;
    else high = middle;
  }
  return low;
}
