// Evidence of a made-up cluster, as Nomad's API would list it.

import { evidence } from "./page.js";

const START = Date.parse("2024-06-11T09:00:00Z");

/** @param {number} milliseconds */
const nanos = (milliseconds) => (START + milliseconds) * 1e6;

/**
 * Returns the folder. Every allocation has three tasks, and skips a shutdown delay on a restart.
 * @param {number} count @param {string} planted Ends every name and message.
 * @param {number} spacing The milliseconds between two allocations.
 */
export function cluster(count, planted = "", spacing = 700) {
  const tasks = ["web", "proxy", "logs"].map((name) => name + planted);
  const allocs = Array.from({ length: count }, (_, number) => {
    const [job, group, born] = [`job-${number % 50}${planted}`, `app${planted}`, number * spacing];
    /** @param {string} Type @param {number} after @param {string} message */
    const event = (Type, after, message) => ({ Type, Time: nanos(born + after), DisplayMessage: message + planted });
    const Events = [
      event("Received", 0, "Task received by client"),
      event("Task Setup", 10, "Building Task Directory"),
      event("Started", 400, "Task started by client"),
      event("Restart Signaled", 20_000, "User requested running tasks to restart"),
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
  return evidence({ [planted ? "<img src=x onerror=alert(1)>.json" : "allocations.json"]: JSON.stringify(allocs) });
}

/** Returns the folder. One node goes down, with the only allocation of each job. @param {number} jobs @param {string} planted Ends every name. */
export function lostNode(jobs, planted = "") {
  const [NodeID, NodeName] = ["bbbbbbbb-1111-2222-3333-444444444444", `rack-7${planted}`];
  const allocs = Array.from({ length: jobs }, (_, number) => {
    const JobID = `job-${number}${planted}`;
    const TaskGroups = [{ Name: "app", Count: 1, Tasks: [{ Name: "web", Driver: "exec" }] }];
    const Events = [{ Type: "Received", Time: nanos(0) }, { Type: "Started", Time: nanos(500) }];
    return {
      ID: `${number.toString(16).padStart(8, "0")}-1111-2222-3333-444444444444`,
      Name: `${JobID}.app[0]`,
      Namespace: "default",
      NodeID,
      NodeName,
      JobID,
      Job: { ID: JobID, Namespace: "default", Type: "service", Version: 0, CreateIndex: 1, JobModifyIndex: 1, TaskGroups },
      TaskGroup: "app",
      DesiredStatus: "stop",
      DesiredDescription: "alloc is lost since its node is down",
      ClientStatus: "lost",
      TaskStates: { web: { State: "running", Failed: false, Restarts: 0, Events } },
      CreateIndex: 10 + number,
      ModifyIndex: 10_001,
      CreateTime: nanos(0),
      ModifyTime: nanos(60_000),
    };
  });
  const Events = [{ Message: "Node heartbeat missed", Subsystem: "Cluster", Timestamp: new Date(START + 60_000).toISOString(), CreateIndex: 10_000 }];
  const node = { ID: NodeID, Name: NodeName, Datacenter: "dc1", Status: "down", SchedulingEligibility: "eligible", Drain: false, Events, CreateIndex: 2, ModifyIndex: 10_000 };
  return evidence({ "allocations.json": JSON.stringify(allocs), "node.json": JSON.stringify(node) });
}

/** Returns the folder. Two promotes that came too late, pasted with no time and no version. */
export const undatedPaste = () => evidence(Object.fromEntries([["7c1d20aa", "ledger"], ["90be44f1", "mailer"]].map(([id, job]) => [
  `${job}.txt`,
  `$ nomad deployment status ${id}
ID          = ${id}
Job ID      = ${job}
Job Version = 4
Status      = successful
Description = Deployment completed successfully

Deployed
Task Group  Desired  Placed  Healthy  Unhealthy
api         2        2       2        0

$ nomad deployment promote ${id}
Error promoting deployment: Unexpected response code: 500 (rpc error: can't promote terminal deployment)
`,
])));
