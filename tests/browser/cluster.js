// Evidence of a made-up cluster, as Nomad's API would list it.

import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { scratch } from "./page.js";

const START = Date.parse("2024-06-11T09:00:00Z");

/** @param {number} milliseconds */
const nanos = (milliseconds) => (START + milliseconds) * 1e6;

/**
 * Returns the folder. Every allocation has three tasks, and skips a shutdown delay on a restart.
 * @param {number} count @param {string} planted Ends every name and message.
 */
export function cluster(count, planted = "") {
  const tasks = ["web", "proxy", "logs"].map((name) => name + planted);
  const allocs = Array.from({ length: count }, (_, number) => {
    const [job, group, born] = [`job-${number % 50}${planted}`, `app${planted}`, number * 700];
    /** @param {string} Type @param {number} after @param {string} message */
    const event = (Type, after, message) => ({ Type, Time: nanos(born + after), DisplayMessage: message + planted });
    const Events = [
      event("Received", 0, "Task received by client"),
      event("Task Setup", 10, "Building Task Directory"),
      event("Started", 400, "Task started by client"),
      event("Restart Signaled", 20_000, "Template with change_mode restart re-rendered"),
      event("Terminated", 20_010, "Exit Code: 0"),
      event("Restarting", 20_020, `Task restarting in 0.${number}s`),
      event("Started", 21_000, "Task started by client"),
    ];
    const Tasks = tasks.map((Name, at) => ({ Name, Driver: `exec${planted}`, ShutdownDelay: at ? 0 : 5e9 }));
    const TaskGroups = [{ Name: group, Count: Math.ceil(count / 50), Tasks }];
    return {
      ID: `${number.toString(16).padStart(8, "a")}-1111-2222-3333-${number.toString(16).padStart(12, "0")}`,
      Name: `${job}.${group}[${Math.floor(number / 50)}]`,
      Namespace: "default",
      NodeID: `${(number % 20).toString(16).padStart(8, "b")}-1111-2222-3333-444444444444`,
      NodeName: `node-${number % 20}${planted}`,
      JobID: job,
      Job: { ID: job, Namespace: "default", Type: "service", Version: 0, CreateIndex: 1, JobModifyIndex: 1, TaskGroups },
      TaskGroup: group,
      DesiredStatus: "run",
      ClientStatus: "running",
      TaskStates: Object.fromEntries(tasks.map((name) => [name, { State: "running", Failed: false, Restarts: 1, Events }])),
      CreateIndex: 10 + number,
      ModifyIndex: 10 + count + number,
      CreateTime: nanos(born),
      ModifyTime: nanos(born + 22_000),
    };
  });
  const folder = mkdtempSync(join(scratch, "cluster-"));
  writeFileSync(join(folder, planted ? "<img src=x onerror=alert(1)>.json" : "allocations.json"), JSON.stringify(allocs));
  return folder;
}
