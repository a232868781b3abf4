//! Synthetic traces of bugs that crash an agent. The functions are those of the releases that have each bug.

use super::evidence::{NIL, line, panic, quiet_until, stack};
use super::firing::Trace;

const OUT_OF_RANGE: &str = "runtime error: index out of range [8] with length 8";
const TEMPLATES: &str = "client/allocrunner/taskrunner/template.(*TaskTemplateManager)";

fn crash(message: &str, functions: &[&str]) -> String {
    quiet_until("00:00") + &panic(message, functions)
}

/// A panic that the scheduler recovers from, and logs.
fn in_scheduler(message: &str, function: &str) -> String {
    let trace = stack(&[function, "scheduler.(*GenericScheduler).Process"]);
    let fields = format!("job_id=web namespace=default error={message:?} stack_trace={trace:?}");
    line(
        "00:00",
        "ERROR",
        &format!("worker.service_sched: processing eval panicked scheduler - please report this as a bug!: {fields}"),
    )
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
    (28301, "2.0.4", || in_scheduler(NIL, "scheduler/feasible.(*HostVolumeChecker).hostVolumeIsAvailable")),
    (25340, "1.10.0", || in_scheduler(OUT_OF_RANGE, "scheduler.(*coreSelector).Select")),
    (27277, "1.11.1", || crash(OUT_OF_RANGE, &["client/lib/numalib.(*Sysfs).discoverCosts.func1"])),
    (26872, "1.10.5", || {
        crash(NIL, &["nomad/structs.(*Evaluation).ShouldEnqueue", "nomad.(*nomadFSM).applyAllocClientUpdate"])
    }),
    (26171, "1.10.2", || {
        interrupted() + &panic(NIL, &["client.(*Client).GetConfig", "command/agent.(*Command).terminateGracefully"])
    }),
    (24739, "1.9.5", || {
        crash("assignment to entry in nil map", &["client/allocrunner/taskrunner.(*dynamicUsersHook).Prestart"])
    }),
    (24442, "1.9.3", || {
        let functions = [
            "github.com/hashicorp/go-kms-wrapping/v2/aead.(*Wrapper).Decrypt",
            "nomad.(*Encrypter).decryptWrappedKeyTask.func3",
        ];
        crash("runtime error: slice bounds out of range [:12] with capacity 0", &functions)
    }),
    (23399, "1.8.1", || crash(NIL, &["client/lib/idset.(*Set[...]).Slice", "plugins/base.nomadTopologyToProto"])),
    (19986, "1.7.5", || crash(NIL, &["nomad.(*Alloc).signServices", "nomad.(*Alloc).SignIdentities"])),
    (18234, "1.6.1", || crash(NIL, &["nomad.(*CSIVolume).Delete"])),
];
