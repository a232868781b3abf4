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
 * @property {Alloc} [alloc]
 * @property {Deployment} [deployment]
 * @property {Lane} [lane]
 * @property {Finding} [finding]
 */
/** @typedef {{job: string, node: string, rule: string, text: string}} Filters */

const ROW_HEIGHTS = { job: 28, finding: 28, deployment: 38, alloc: 26, lane: 36 };
const BLOCK_GAP = 8;

/** @type {WeakMap<object, string>} */
const searchTexts = new WeakMap();

/** @param {Moment[]} moments */
const wordsOf = (moments) => moments.map((moment) => `${moment.title}\n${moment.message}`).join("\n");

/** @param {Finding} finding */
const wordsOfFinding = (finding) => [finding.rule, finding.headline, finding.job, finding.node].join("\n");

/** @param {Alloc} alloc */
function wordsOfAlloc(alloc) {
  const lanes = alloc.lanes.map((lane) => `${lane.name}\n${wordsOf(lane.events)}`);
  return [alloc.id, alloc.about, wordsOf(alloc.marks), ...lanes, ...alloc.findings.map(wordsOfFinding)].join("\n");
}

/**
 * @template {object} T
 * @param {T} subject @param {(subject: T) => string} words @param {string} text
 */
function mentions(subject, words, text) {
  if (!text) return true;
  if (!searchTexts.has(subject)) searchTexts.set(subject, words(subject).toLowerCase());
  return searchTexts.get(subject)?.includes(text) ?? false;
}

/** @param {Filters} filters */
function applyFilters({ job, node, rule, text }) {
  /** @param {{job: string, node?: string}} subject */
  const isThere = (subject) => (!job || subject.job === job) && (!node || subject.node === node);
  /** @param {Finding[]} found */
  const hasRule = (found) => !rule || found.some((finding) => finding.rule === rule);
  const shownAllocs = allocs.filter((alloc) => isThere(alloc) && hasRule(alloc.concerns) && mentions(alloc, wordsOfAlloc, text));
  const jobs = new Set(shownAllocs.map((alloc) => alloc.job));
  /** @param {Deployment} deployment */
  const words = (deployment) => [deployment.id, deployment.job, wordsOf(deployment.states), ...deployment.findings.map(wordsOfFinding)].join("\n");
  return {
    allocs: shownAllocs,
    deployments: deployments.filter((deployment) =>
      jobs.has(deployment.job) || (isThere(deployment) && hasRule(deployment.findings) && mentions(deployment, words, text))),
    loose: findings.filter((finding) =>
      !finding.alloc && !finding.deployment && isThere(finding) && hasRule([finding]) && mentions(finding, wordsOfFinding, text)),
  };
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

/** @param {Filters} filters */
function layOut(filters) {
  const shown = applyFilters(filters);
  /** @type {Map<string, Row[][]>} */
  const blocksOfJob = new Map();
  /** @param {string} job @param {Finding[]} found @param {Row[]} own */
  const add = (job, found, own) => {
    const block = [...found.filter((finding) => !filters.rule || finding.rule === filters.rule).map(findingRow), ...own];
    if (!blocksOfJob.has(job)) blocksOfJob.set(job, []);
    blocksOfJob.get(job)?.push(block);
  };
  for (const finding of shown.loose) {
    add(finding.job, [finding], [newRow("lane", finding.node || "evidence", "", finding.steps)]);
  }
  for (const deployment of shown.deployments) {
    const { id, job, version, states, findings: found } = deployment;
    const row = newRow("deployment", `deployment ${id.slice(0, 8)}`, version === null ? "" : `v${version}`, states);
    add(job, found, [{ ...row, deployment }]);
  }
  for (const alloc of shown.allocs) add(alloc.job, alloc.findings, allocRows(alloc));

  /** @type {Row[]} */
  const rows = [];
  let height = 0;
  for (const [job, blocks] of [...blocksOfJob].sort(([a], [b]) => (a < b ? -1 : 1))) {
    for (const block of [[newRow("job", job ? `job ${job}` : "no job known", "", [])], ...blocks]) {
      for (const row of block) {
        rows.push(Object.assign(row, { top: height, block }));
        height += row.height;
      }
      height += block[0]?.kind === "job" ? BLOCK_GAP / 2 : BLOCK_GAP;
    }
  }
  return { rows, height, allocCount: shown.allocs.length };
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
