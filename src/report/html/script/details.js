// The panel under the picture: what is selected, with its source lines.

const MOMENTS_LISTED = 200;

/** @param {string} fragment @param {string} text */
const link = (fragment, text, className = "") => Object.assign(create("a", className, text), { href: `#${fragment}` });

/** @param {Moment} moment @param {boolean} open @param {Node[]} lead */
function momentEntry(moment, open, ...lead) {
  const when = moment.time === null ? [] : [create("span", "when", shortTime(moment.time))];
  const title = [moment.task, moment.title].filter(Boolean).join(" ");
  const summary = create("summary", "", ...lead, ...when, ...(title ? [create("b", "", title)] : []), moment.message);
  const sources = moment.sources.flatMap(({ path, line, excerpt }) => [
    create("p", "place", `${path}:${line}`),
    ...(excerpt === null ? [] : [create("pre", "", excerpt)]),
  ]);
  if (!moment.sources.some((source) => source.excerpt !== null)) {
    sources.push(create("p", "place", "The line was left out to keep this file small. A report made with --alloc or --job has it."));
  }
  if (moment.unquoted) sources.push(create("p", "place", `Also in ${count(moment.unquoted, "more place")}; --format json lists them.`));
  return Object.assign(create("details", "", summary, ...sources), { open });
}

/** @param {Finding} finding */
function findingDetails(finding) {
  const links = [link(`incident-${finding.incident}`, `incident ${finding.incident}`), " · ", link(`finding-${finding.number}`, "link to this finding")];
  const kicker = create("p", "kicker", create("span", "badge", finding.severity), " ", create("code", "", finding.rule), " · ", ...links);
  const timed = finding.steps.filter(isTimed).map((step, at) => momentEntry(step, false, create("span", "step", `${at + 1}`)));
  const untimed = finding.steps.filter((step) => !isTimed(step)).map((step) => momentEntry(step, false));
  const advice = create("p", "", create("b", "", "What to do: "), ...finding.advice.split("`").map((part, at) => (at % 2 ? create("code", "", part) : part)));
  return [create("div", finding.severity, kicker, create("h3", "", finding.headline), create("p", "kicker", finding.subject), advice, ...timed, ...untimed)];
}

/** Some moments of a row, or with none given, all of them. @param {Row} row @param {Moment[]} chosen */
function rowDetails({ alloc, label, lane, moments: all }, chosen) {
  const moments = chosen.length ? chosen : all;
  const title = alloc ? [lane && label, `allocation ${alloc.id || "with no id"}`].filter(Boolean).join(" in ") : label;
  const about = alloc ? [alloc.about, ...(lane ? [] : [`Client restarted: ${alloc.client}`])] : [];
  const more = moments.length > MOMENTS_LISTED ? [`And ${moments.length - MOMENTS_LISTED} more; zoom in and click them.`] : [];
  return [
    create("h3", "", title),
    ...about.map((text) => create("p", "kicker", text)),
    ...moments.slice(0, MOMENTS_LISTED).map((moment) => momentEntry(moment, chosen.length > 0 && chosen.length <= 6)),
    ...more.map((text) => create("p", "kicker", text)),
  ];
}

/** What the panel shows, kept so that a change of zone can show it again. @type {() => Node[]} */
let currentDetails = () => [];

function showDetails(details = currentDetails) {
  currentDetails = details;
  element("details", HTMLDivElement).replaceChildren(...details());
  rewriteTimes(element("details", HTMLDivElement));
}
