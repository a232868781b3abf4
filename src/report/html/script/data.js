// Unpacks what picture.rs wrote. There, a text is a position in `strings`, and a time is milliseconds after `base`.

/** @typedef {[number | null, number, number, number, ...[number, number, number | null][]]} PackedMoment */
/** @typedef {"waiting" | "running" | "stopping" | "delay" | "backoff"} Phase */
/** @typedef {[Phase, number, number | null]} Span */
/** @typedef {"info" | "warning" | "error" | "critical"} Severity */
/**
 * What the size budget left out is null.
 * @typedef {object} Packed
 * @property {{base: number, hasZone: boolean, hasYear: boolean, end: number | null, examples: number[],
 *   span: [number | null, number | null], allocations: number}} head
 * @property {string[]} strings
 * @property {({id: number, job: number, node: number, group: number, about: number, client: number,
 *   marks: PackedMoment[], lanes: [number, number, Span[], PackedMoment[]][]} | null)[]} allocs
 * @property {({id: number, job: number, version: number | null, began: number | null,
 *   states: PackedMoment[]} | null)[]} deployments
 * @property {({rule: number, severity: Severity, incident: number, headline: number, job: number, node: number,
 *   task: number, subject: number, advice: number, causes: number, alloc: number | null,
 *   allocs: number[], deployment: number | null, ongoing: boolean,
 *   when: [number | null, number | null], skipped: [number, number, number] | null,
 *   steps: [number, PackedMoment][]} | null)[]} findings
 */
/** @typedef {{path: string, line: number, excerpt: string | null}} Source */
/** @typedef {{time: number | null, title: string, message: string, sources: Source[], unquoted: number, task?: string}} Moment */
/** @typedef {Moment & {time: number}} TimedMoment */
/** @typedef {{name: string, role: string, spans: Span[], events: Moment[]}} Lane */
/**
 * @typedef {{id: string, job: string, node: string, group: string, about: string, client: string, marks: Moment[],
 *   lanes: Lane[], findings: Finding[], concerns: Finding[]}} Alloc
 */
/**
 * @typedef {{id: string, job: string, version: number | null, began: number | null, states: Moment[],
 *   findings: Finding[]}} Deployment
 */
/**
 * @typedef {{number: number, rule: string, severity: Severity, incident: number, headline: string, job: string,
 *   node: string, task: string, subject: string, advice: string, causes: string,
 *   alloc: Alloc | null, allocs: Alloc[], deployment: Deployment | null, ongoing: boolean,
 *   time: number | null, from: number, to: number, skipped: {from: number, to: number, label: string} | null,
 *   steps: Moment[]}} Finding
 */

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 */
function element(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`the page lacks #${id}`);
  return found;
}

/**
 * Text enters the page only as text nodes.
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag @param {string} className @param {(Node | string)[]} children
 */
function create(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** @param {number} number @param {string} noun */
const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

/** @type {Packed} */
const packed = JSON.parse(element("data", HTMLScriptElement).text);
const head = packed.head;

/** @param {number} position */
const textAt = (position) => packed.strings[position] ?? "";

/** @param {Moment} moment @returns {moment is TimedMoment} */
const isTimed = (moment) => moment.time !== null;

/** @param {PackedMoment} moment @returns {Moment} */
function unpackMoment([time, title, message, unquoted, ...sources]) {
  return {
    time,
    title: textAt(title),
    message: textAt(message),
    unquoted,
    sources: sources.map(([path, line, excerpt]) => ({ path: textAt(path), line, excerpt: excerpt === null ? null : textAt(excerpt) })),
  };
}

/** @type {(Alloc | null)[]} */
const allocSlots = packed.allocs.map((alloc) => alloc && {
  id: textAt(alloc.id),
  job: textAt(alloc.job),
  node: textAt(alloc.node),
  group: textAt(alloc.group),
  about: textAt(alloc.about),
  client: textAt(alloc.client),
  marks: alloc.marks.map(unpackMoment),
  lanes: alloc.lanes.map(([name, role, spans, events]) => ({ name: textAt(name), role: textAt(role), spans, events: events.map(unpackMoment) })),
  findings: [],
  concerns: [],
});

/** @type {(Deployment | null)[]} */
const deploymentSlots = packed.deployments.map((deployment) => deployment && {
  id: textAt(deployment.id),
  job: textAt(deployment.job),
  version: deployment.version,
  began: deployment.began,
  states: deployment.states.map(unpackMoment),
  findings: [],
});

/** @type {Finding[]} */
const findings = packed.findings.flatMap((finding, position) => {
  if (!finding) return [];
  const steps = finding.steps.map(([task, moment]) => ({ ...unpackMoment(moment), task: textAt(task) }));
  const times = [...finding.when, ...steps.map((step) => step.time)].filter((time) => time !== null);
  const skipped = finding.skipped && { from: finding.skipped[0], to: finding.skipped[1], label: textAt(finding.skipped[2]) };
  return {
    number: position + 1,
    rule: textAt(finding.rule),
    severity: finding.severity,
    incident: finding.incident,
    headline: textAt(finding.headline),
    job: textAt(finding.job),
    node: textAt(finding.node),
    task: textAt(finding.task),
    subject: textAt(finding.subject),
    advice: textAt(finding.advice),
    causes: textAt(finding.causes),
    alloc: allocSlots[finding.alloc ?? -1] ?? null,
    allocs: finding.allocs.flatMap((at) => allocSlots[at] ?? []),
    deployment: deploymentSlots[finding.deployment ?? -1] ?? null,
    ongoing: finding.ongoing,
    time: finding.when[0] ?? times[0] ?? null,
    from: Math.min(...times),
    to: Math.max(...times, finding.ongoing ? (head.end ?? -Infinity) : -Infinity),
    skipped,
    steps,
  };
});

const allocs = allocSlots.filter((alloc) => alloc !== null);
const deployments = deploymentSlots.filter((deployment) => deployment !== null);

// In the order of the report, so that stepping through them meets each cause before its consequences.
const examples = new Set(head.examples.map((position) => position + 1));
findings.sort((a, b) => a.incident - b.incident || Number(examples.has(b.number)) - Number(examples.has(a.number)));
for (const finding of findings) {
  (finding.alloc ?? finding.deployment)?.findings.push(finding);
  for (const alloc of finding.allocs) alloc.concerns.push(finding);
}
