use super::*;
use crate::facts::{AllocShape, Channel, ClientStatus, Role, TaskPhase};
use crate::time::SECOND;

pub const ALLOC_STATUS: &str = r#"ID                  = 7c1e90aa-52d4-0b6f-e813-a94f20c6d7b1
Eval ID             = 3fa8c210
Name                = shop.v2.web[1]
Node ID             = d04b1f37
Job ID              = shop.v2
Job Version         = 4
Client Status       = running
Client Description  = Tasks are running
Desired Status      = run
Desired Description = <none>
Created             = 2024-06-11T09:13:00+02:00
Modified            = 2024-06-11T09:14:03+02:00
Deployment ID       = 91be03d7
Deployment Health   = unhealthy
Canary              = true

Allocation Addresses (mode = "bridge"):
Label  Dynamic  Address
*http  yes      10.0.0.7:2000 -> 80

Task "seed" (prestart sidecar) is "running"
Task Resources:
CPU     Memory  Disk    Addresses
50 MHz  32 MiB  20 MiB

Task Events:
Started At     = 2024-06-11T07:13:01Z
Finished At    = N/A
Total Restarts = 0
Last Restart   = N/A

Recent Events:
Time                       Type      Description
2024-06-11T09:13:01+02:00  Started   Task started by client
2024-06-11T09:13:01+02:00  Received  Task received by client

Task "cart" is "pending"
Task Events:
Total Restarts = 12

Recent Events:
Time                       Type            Description
2024-06-11T09:14:02+02:00  Restarting      Task restarting in 15s
2024-06-11T09:14:02+02:00  Setup Failure   2 errors occurred:
	* no such file
	* no such user

2024-06-11T09:14:01+02:00  Driver Failure  pull failed

2024-06-11T09:14:00+02:00  Terminated      Exit Code: 3
"#;

fn events(text: &str) -> Vec<String> {
    let out = read(text);
    let name = |name: &Option<crate::facts::Text>| name.as_deref().unwrap_or("?").chars().take(8).collect::<String>();
    let show = |(event, seen): (&crate::facts::TaskEvent, _)| {
        format!("{}/{} {} {}: {}", name(&event.alloc), name(&event.task), when(seen), event.kind.word(), event.message)
    };
    facts!(out, TaskEvent).into_iter().map(show).collect()
}

#[test]
fn alloc_status_gives_the_allocation_and_its_tasks() {
    let out = read(ALLOC_STATUS);
    let [(alloc, seen)] = facts!(out, Alloc)[..] else { panic!("one allocation") };
    assert_eq!((&*alloc.id, alloc.shape, alloc.group.as_deref()), (ID, AllocShape::Status, Some("web")));
    assert_eq!((seen.cite.line, when(seen).as_str()), (7, "2024-06-11T07:14:03Z"));
    let state = &alloc.state;
    assert_eq!((state.client_status, state.healthy, state.canary), (Some(ClientStatus::Running), Some(false), true));
    assert_eq!((state.job_version, &state.desired_description), (Some(4), &None));
    let tasks: Vec<_> = alloc.tasks.iter().map(|task| (&*task.name, task.role, task.phase, task.restarts)).collect();
    assert_eq!(
        tasks,
        [
            ("seed", Some(Role::PrestartSidecar), Some(TaskPhase::Running), Some(0)),
            ("cart", Some(Role::Main), Some(TaskPhase::Pending), Some(12))
        ]
    );
    assert_eq!((flaws(&out), out.tally.skipped), (vec![], 0));
}

#[test]
fn rows_come_oldest_first_with_their_descriptions_joined() {
    let expected = [
        "7c1e90aa/seed 2024-06-11T07:13:01Z Received: Task received by client",
        "7c1e90aa/seed 2024-06-11T07:13:01Z Started: Task started by client",
        "7c1e90aa/cart 2024-06-11T07:14:00Z Terminated: Exit Code: 3",
        "7c1e90aa/cart 2024-06-11T07:14:01Z Driver Failure: pull failed",
        "7c1e90aa/cart 2024-06-11T07:14:02Z Setup Failure: 2 errors occurred: * no such file * no such user",
        "7c1e90aa/cart 2024-06-11T07:14:02Z Restarting: Task restarting in 15s",
    ];
    assert_eq!(events(ALLOC_STATUS), expected);
    assert_eq!(events(&ALLOC_STATUS.replace('\n', "\n    ")), expected, "indented");
    let squeezed: Vec<_> = ALLOC_STATUS.lines().map(|l| l.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(events(&squeezed.join("\n")), expected, "padding lost");
    let out = read(ALLOC_STATUS);
    let (last, _) = facts!(out, TaskEvent)[5];
    assert_eq!((last.channel, last.details.duration), (Channel::Table(42), Some(15 * SECOND)));
}

const ROWS: &str =
    "2024-06-11T07:14:02Z  Restarting  Task restarting in 0s\n2024-06-11T07:14:02Z  Terminated  Exit Code: 0\n";

#[test]
fn a_table_alone_takes_its_id_only_from_the_command_above() {
    let named = events(&format!("ops@bastion:~$ nomad alloc status -verbose 7c1 | tail -2\n```\n{ROWS}"));
    assert_eq!(named[0], "7c1/? 2024-06-11T07:14:02Z Terminated: Exit Code: 0");
    for above in [
        String::new(),
        "$ nomad alloc status 7c1\nAnd on another node:\n".into(),
        "$ nomad alloc status $ID\n".into(),
        format!("{ALLOC_STATUS}\nThe other one:\n"),
        format!("{ALLOC_STATUS}```\n```\n"),
        format!("{ALLOC_STATUS}\n"),
    ] {
        let text = format!("{above}{ROWS}");
        assert_eq!(
            events(&text).pop().unwrap(),
            "?/? 2024-06-11T07:14:02Z Restarting: Task restarting in 0s",
            "{above}"
        );
        assert_eq!(flaws(&read(&text)), [(Flaw::UnnamedTable, above.lines().count() as u64 + 1)]);
    }
}

#[test]
fn a_task_seen_twice_is_of_another_allocation() {
    let text = format!("{ALLOC_STATUS}\nTask \"cart\" is \"dead\"\n{ROWS}");
    assert!(events(&text)[6].starts_with("?/cart "));
}

#[test]
fn an_elision_splits_the_table_and_keeps_its_task() {
    let out = read(&format!("{ALLOC_STATUS}...\n2024-06-11T09:13:00+02:00  Received  Task received by client"));
    let (event, _) = facts!(out, TaskEvent)[6];
    assert_eq!((event.task.as_deref(), event.channel), (Some("cart"), Channel::Table(51)));
    assert_eq!(flaws(&out), [(Flaw::Filtered, 51)]);
}

#[test]
fn an_old_zone_is_known_only_from_a_utc_field() {
    let table = "Time                   Type     Description\n05/02/17 16:40:11 CST  Started  Task started by client";
    assert!(events(table)[0].contains("2017-05-02T16:40:11-00:00"));
    assert!(events(&table.replace("CST", "UTC"))[0].contains("2017-05-02T16:40:11Z"));
    assert!(events(&table.replace("CST", "+03"))[0].contains("2017-05-02T13:40:11Z"));
    let with_start = |at: &str| events(&format!("Task \"cart\" is \"running\"\nStarted At = {at} UTC\n\n{table}"));
    assert!(with_start("05/02/17 08:40:11")[0].contains("2017-05-02T08:40:11Z"));
    assert!(with_start("05/02/17 08:43:50")[0].contains("2017-05-02T16:40:11-00:00"));
}

#[test]
fn the_web_ui_table_reads_the_same_however_it_was_pasted() {
    let rows = [
        ["Time", "Type", "Description"],
        ["Jun 11, '24 09:14:02 +0200", "Terminated", "Exit Code: 3 | see log"],
        ["Jun 11, '24 09:14:00 +0200", "Killed", "No message"],
    ];
    let expected = ["?/? 2024-06-11T07:14:00Z Killed: ", "?/? 2024-06-11T07:14:02Z Terminated: Exit Code: 3 | see log"];
    for separator in [" | ", "\t", " \t", "\n", "\n\n", "\t\n"] {
        assert_eq!(events(&rows.map(|row| row.join(separator)).join("\n")), expected, "{separator:?}");
    }
    let [header, first, second] = rows.map(|row| format!("| {} |", row.join(" | ")));
    assert_eq!(events(&format!("{header}\n|:--|---|---|\n{first}\n{second}")), expected);
}

#[test]
fn each_table_has_its_own_direction() {
    let kinds =
        |text: &str| events(text).iter().map(|e| e.split([' ', ':']).nth(4).unwrap().into()).collect::<Vec<String>>();
    let ascending = "2024-06-11T07:14:01Z  Started\n2024-06-11T07:14:02Z  Terminated\n2024-06-11T07:14:02Z  Restarting";
    assert_eq!(kinds(ascending), ["Started", "Terminated", "Restarting"]);
    assert_eq!(kinds("2024-06-11T07:14:01Z  Received\n2024-06-11T07:14:01Z  Started"), ["Received", "Started"]);
}

#[test]
fn relative_times_give_order_only() {
    let expected = ["?/? - Terminated: ", "?/? - Restarting: "];
    let oldest_first = "4 minutes | | Terminated |   |   | 1\n4 minutes | 2 seconds | Restarting |   |   | 0";
    assert_eq!(events(oldest_first), expected);
    assert_eq!(events("5m ago  Restarting\n2h ago  Terminated"), expected);
    assert_eq!(flaws(&read(oldest_first)), [(Flaw::UnnamedTable, 1), (Flaw::RelativeTimes, 1)]);
}

#[test]
fn short_status_gives_each_task_and_its_last_event() {
    let header = ALLOC_STATUS.split("\n\n").next().unwrap();
    let text = format!(
        "{header}\n\nTasks\nName  State  Last Event  Time                  Lifecycle\n\
         seed  dead   Terminated  2024-06-11T07:14:02Z  prestart\n"
    );
    assert_eq!(events(&text), ["7c1e90aa/seed 2024-06-11T07:14:02Z Terminated: "]);
    assert_eq!(facts!(read(&text), Alloc)[0].0.tasks[0].role, Some(Role::Prestart));
}

#[test]
fn other_programs_are_not_tables() {
    let out = read("2024-06-11T07:14:02Z Started Session 4 of user ops.\n2024-06-11T07:14:02Z  INFO  ready\nID=debian");
    assert_eq!((out.observations.len(), out.tally.records(), out.tally.skipped), (0, 0, 3));
}
