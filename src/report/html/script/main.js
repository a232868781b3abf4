// Opens the picture on the linked finding, or else on the worst.

/** @param {HTMLSelectElement} menu @param {string[]} values */
function fillMenu(menu, values) {
  const distinct = [...new Set(values)].filter(Boolean).sort();
  for (const value of distinct) menu.append(new Option(value, value));
  menu.hidden = !distinct.length;
}

function start() {
  element("picture", HTMLElement).hidden = false;
  element("zone", HTMLButtonElement).hidden = !head.hasZone;
  element("stepper", HTMLSpanElement).hidden = !findings.length;
  fillMenu(menus.job, [...allocs, ...deployments, ...findings].map((subject) => subject.job));
  fillMenu(menus.node, [...allocs, ...findings].map((subject) => subject.node));
  fillMenu(menus.rule, findings.map((finding) => finding.rule));
  for (const { number, incident } of findings.filter((finding) => examples.has(finding.number))) {
    document.querySelector(`#incident-${incident} .kicker`)?.append(link(`finding-${number}`, "Show in the timeline", "locate"));
  }
  applyTheme();
  listenToPointer();
  listenToControls();
  refilter();
  if (!followLink() && findings[0]) goToFinding(findings[0]);
}

if (allocs.length || deployments.length || findings.length) start();
