// Opens the picture on the linked finding, or else on the worst.

/** @param {HTMLSelectElement} menu @param {string[]} values */
function fillMenu(menu, values) {
  for (const value of new Set(values)) if (value) menu.append(new Option(value, value));
  menu.hidden = menu.length === 1;
}

function start() {
  element("picture", HTMLElement).hidden = !allocs.length && !deployments.length && !findings.length;
  element("settings", HTMLParagraphElement).hidden = false;
  element("zone", HTMLButtonElement).hidden = !head.hasZone;
  element("stepper", HTMLSpanElement).hidden = !findings.length;
  fillMenu(menus.job, [...allocs, ...deployments, ...findings].map((subject) => subject.job).sort());
  fillMenu(menus.node, [...allocs, ...findings].map((subject) => subject.node).sort());
  fillMenu(menus.rule, findings.map((finding) => finding.rule).sort());
  fillMenu(menus.severity, ["critical", "error", "warning", "info"].filter((severity) => findings.some((finding) => finding.severity === severity)));
  for (const { number, incident } of findings.filter((finding) => examples.has(finding.number))) {
    document.querySelector(`#incident-${incident} .kicker`)?.append(link(`finding-${number}`, "Show in the timeline", "locate"));
  }
  applyTheme();
  listenToPointer();
  listenToControls();
  refilter();
  if (findings[0]) goToFinding(findings[0]);
  followLink();
}

start();
