//! Synthetic traces of bugs that crash an agent. The functions are those of the releases that have each bug.

use super::evidence::{NIL, line, panic, quiet_until};
use super::firing::Trace;

const TEMPLATES: &str = "client/allocrunner/taskrunner/template.(*TaskTemplateManager)";

fn crash(message: &str, functions: &[&str]) -> String {
    quiet_until("00:00") + &panic(message, functions)
}

fn interrupted() -> String {
    quiet_until("00:00") + "==> Caught signal: interrupt\n" + &line("01:00", "INFO", "agent: requesting shutdown")
}

pub const TRACES: &[Trace] = &[
    (28187, "2.0.3", || crash(NIL, &["nomad/structs.(*Allocation).Canonicalize", "client.(*Client).watchAllocations"])),
    (25820, "1.10.0", || {
        crash(NIL, &["client/allocrunner.(*observer).stop", "client/allocrunner.(*checksHook).Update"])
    }),
    (27262, "1.11.1", || crash(NIL, &["nomad/structs.(*DeploymentState).Copy", "nomad/structs.(*Deployment).Copy"])),
    (26018, "1.10.2", || {
        interrupted() + &panic("close of closed channel", &["command/agent.(*Command).terminateGracefully.func1"])
    }),
    (24513, "1.9.3", || {
        crash(NIL, &["github.com/hashicorp/go-multierror.(*Error).Error", "command/agent/consul.(*ServiceClient).sync"])
    }),
    (24057, "1.8.4", || crash(NIL, &[&format!("{TEMPLATES}.processScript")])),
    (23383, "1.8.1", || {
        line("00:00", "WARN", "nomad.heartbeat: node TTL expired: node_id=b56a2ce7-9093-1c4e-7f4e-b8012657bd18")
            + &panic(NIL, &["nomad.(*nodeHeartbeater).disconnectState", "nomad.(*nodeHeartbeater).invalidateHeartbeat"])
    }),
    (17450, "1.5.6", || {
        interrupted()
            + &line("01:01", "INFO", "client.drain: monitoring self-drain")
            + &panic(NIL, &["client.(*Client).pollLocalStatusForDrainStatus.func1", "client.(*Client).DrainSelf"])
    }),
    (15192, "1.4.2", || crash(NIL, &[&format!("{TEMPLATES}.SetDriverHandle")])),
];
