use super::*;

#[test]
fn bare_task_event() {
    let text = paste("bare-task-event.txt");
    for lead in ["Driver Failure: ", "Driver Failure  ", "Driver Failure | ", ""] {
        the_alarm(&of_text(&edited(&text, "Driver Failure: ", lead)), "task-start-failure", &["manifest unknown"]);
    }
    let message = "failed to setup alloc: pre-run hook \"network\" failed: failed to find plugin \"bridge\" in path [/opt/cni/bin]";
    the_alarm(&of_text(message), "task-start-failure", &["failed to find plugin"]);
}
