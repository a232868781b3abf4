use super::*;
use crate::facts::{JobKind, JobSpec, RestartMode, Role};
use crate::time::{MINUTE, SECOND};

pub const JOB: &str = r#"job "shop" { # the "main one
  id = "shop-eu"
  datacenters = [
    "dc1", // first
    "dc2",
  ]
  update { min_healthy_time = "30s" canary = 1 }
  /* group "old" {
  */
  group "web" {
    count = 1
    count = 3
    "update" = { "canary" = 2, auto_revert = "true" }
    restart {
      attempts = 5
      mode     = "delay"
    }
    task "cart"
    {
      env { TOKEN = "hunter2" } shutdown_delay = "6s" meta { key = "hunter2" }
      restart { attempts = 1 }
      config {
        args = ["${join("}", ["a", "\""])}", "$${", "%{http_code}", "if [[ -f x", [["y"]]]
        labels = { for k, v in var.labels :
          k => v if v != "" }
      }
      template {
        change_mode = "noop"
        data = <<-EOT
        } hunter2 " is not the end
        {"json": {{ key "x" }}
        EOT
      }
      service {
        name = "${NOMAD_JOB_NAME}-cart"
        check_restart { limit = 2 }
        check { check_restart { grace = "20s" } }
      }
    }
    task seed {
      lifecycle = { hook = "prestart" sidecar = true }
    }
  }
}
"#;

fn spec(text: &str) -> JobSpec {
    let out = read(text);
    assert_eq!(flaws(&out), [], "{text}");
    let [(spec, _)] = facts!(out, JobSpec)[..] else { panic!("one job in {text}") };
    spec.clone()
}

fn with_task(body: &str) -> JobSpec {
    spec(&format!("job \"shop\" {{\n group \"web\" {{\n  task \"cart\" {{\n{body}\n  }}\n }}\n}}"))
}

#[test]
fn settings_are_inherited_field_by_field() {
    let job = spec(&format!("Our job:\n```hcl\n{JOB}```\nThanks"));
    assert_eq!((&*job.id, job.kind, &job.namespace), ("shop-eu", Some(JobKind::Service), &None));
    assert_eq!(job.datacenters, ["dc1", "dc2"]);
    let [group] = &job.groups[..] else { panic!("one group") };
    let update = group.update.as_ref().unwrap();
    assert_eq!(
        (group.count, group.incomplete, update.canary, update.auto_revert),
        (Some(3), false, Some(2), Some(true))
    );
    assert_eq!((update.min_healthy_time.value, update.healthy_deadline.value), (Some(30 * SECOND), Some(5 * MINUTE)));
    let [cart, seed] = &group.tasks[..] else { panic!("two tasks") };
    assert_eq!((cart.restart.attempts, seed.restart.attempts), (Some(1), Some(5)));
    assert_eq!((cart.restart.mode, cart.restart.interval), (Some(RestartMode::Delay), Some(30 * MINUTE)));
    assert_eq!((cart.role.value, seed.role.value), (Some(Role::Main), Some(Role::PrestartSidecar)));
    assert_eq!((cart.services[0].checks, cart.services[0].check_restart_grace), (1, Some(20 * SECOND)));
    assert!(!cart.restarts_on_template);
}

#[test]
fn a_setting_cites_itself_and_no_secret_is_kept() {
    let job = spec(JOB);
    let cite = job.groups[0].tasks[0].shutdown_delay.cite.as_ref().unwrap();
    assert_eq!((cite.line, cite.column(), &*cite.excerpt()), (20, 33, "shutdown_delay = \"6s\""));
    assert!(!format!("{:?}", read(JOB).observations).contains("hunter2"));
}

#[test]
fn a_decoded_line_is_not_cited_whole() {
    let text = r#"job "a" { task "b" { kill_timeout = "9s" env { K = "hunter2" } } }"#;
    let written = text.replace('"', "\\\"");
    let (mut reader, mut out) = (ProseReader::new(Limits::default()), Gather::default());
    assert!(reader.line(&Line { text, ..Line::bare(1, &written) }, &mut out));
    assert_eq!(facts!(out, JobSpec).len(), 1);
    assert!(!format!("{:?}", out.observations).contains("hunter2"));
}

#[test]
fn a_task_under_the_job_gets_a_group_of_its_name() {
    let job = spec("job \"report\" {\n type = \"batch\"\n periodic { prohibit_overlap = true }\n task \"sum\" {}\n}");
    let group = &job.groups[0];
    assert_eq!((&*group.name, &group.update, group.tasks[0].restart.attempts), ("sum", &None, Some(3)));
    assert!(job.periodic && job.prohibit_overlap);
}

#[test]
fn what_hangs_on_a_variable_a_template_or_an_elision_is_unknown() {
    for body in [
        "shutdown_delay = var.delay",
        "shutdown_delay = \"${var.delay}s\"",
        "shutdown_delay = true ? \"1s\" : \"2s\"",
        "shutdown_delay = (\n var.slow\n ? \"1s\" : \"2s\"\n)",
        "shutdown_delay = \"[[ or (env \"DELAY\") \"5s\" ]]\"",
        "shutdown_delay = [[ var \"delay\" . | quote ]]",
        "shutdown_delay = {{ delay }}",
        "shutdown_delay = ${DELAY}",
        "[[- if .slow ]]\nshutdown_delay = \"5s\"\n[[- end ]]",
        "[[ template \"stopping\" . ]]",
        "...",
        "# ...",
        "<snip>",
    ] {
        let task = with_task(&format!("{body}\nkill_timeout = \"9s\"")).groups[0].tasks[0].clone();
        assert_eq!((task.shutdown_delay.value, task.kill_timeout.value), (None, Some(9 * SECOND)), "{body}");
    }
    assert_eq!(with_task("config { ... }").groups[0].tasks[0].shutdown_delay.value, Some(0));
}

#[test]
fn generated_parts_make_the_group_incomplete() {
    for body in [
        "dynamic \"service\" {\n for_each = var.ports\n content { name = service.key }\n}",
        "service { connect { sidecar_service {} } }",
        "[[ range .ports ]]\nservice {}\n[[ end ]]",
    ] {
        assert!(with_task(body).groups[0].incomplete, "{body}");
    }
    assert!(!with_task("service { connect { native = true } }").groups[0].incomplete);
    let generated = with_task("dynamic \"lifecycle\" {\n content { hook = \"prestart\" }\n}");
    assert_eq!(generated.groups[0].tasks[0].role.value, None);
}

#[test]
fn a_job_that_never_closes_loses_nothing_else() {
    for open in ["", "  task \"a\" {\n  config {\n", "  meta { a = <<EOT\n", "  /* note\n", "  x = [\n"] {
        for between in ["", "```\n", "and then we ran this\n"] {
            let out = read(&format!("job \"cut\" {{\n{open}{between}{}\n{JOB}", status::JOB_STATUS));
            let found = (facts!(out, JobSpec).len(), facts!(out, JobState).len(), facts!(out, Alloc).len());
            assert_eq!((found, flaws(&out)), ((1, 1, 1), vec![(Flaw::Damaged, 1)]), "{open}{between}");
        }
    }
}

#[test]
fn limits_are_reported_and_depth_needs_no_stack() {
    let deep = format!("job \"a\" {{\nx = {}{}\n}}", "(".repeat(100_000), ")".repeat(100_000));
    assert_eq!(flaws(&read(&deep)), [(Flaw::NestedTooDeep, 1)]);
    assert_eq!(facts!(read_within(&deep, Limits { max_nesting: usize::MAX, ..Limits::default() }), JobSpec).len(), 1);
    assert_eq!(flaws(&read_within(JOB, Limits { max_record: 200, ..Limits::default() })), [(Flaw::RecordTooLong, 1)]);
    let wide = format!("job \"a\" {{\n{}}}", "task b {}\n".repeat(5000));
    assert_eq!(flaws(&read(&wide)), [(Flaw::RecordTooLong, 1)]);
}

#[test]
fn a_system_job_has_the_default_update_strategy() {
    let out = read("job \"j\" {\n type = \"system\"\n group \"g\" {}\n}");
    let update = facts!(out, JobSpec)[0].0.groups[0].update.as_ref().unwrap();
    assert_eq!(update.min_healthy_time.value, Some(10 * crate::time::SECOND));
}

#[test]
fn a_check_with_a_limit_of_zero_keeps_the_limit_of_its_service() {
    let hcl = "job \"j\" {\n group \"g\" {\n service {\n check_restart {\n limit = 3\n grace = \"90s\"\n }\n \
               check {\n check_restart {\n limit = 0\n grace = \"5s\"\n }\n }\n }\n }\n}";
    let json = r#"{"Job":{"ID":"j","TaskGroups":[{"Name":"g","Services":[{"CheckRestart":{"Limit":3,"Grace":90000000000},"Checks":[{"CheckRestart":{"Limit":0,"Grace":5000000000}}]}]}]}}"#;
    for text in [hcl, json] {
        let out = crate::read::read_all(text.as_bytes(), Limits::default());
        let grace = facts!(out, JobSpec)[0].0.groups[0].services[0].check_restart_grace;
        assert_eq!(grace, Some(5 * crate::time::SECOND), "{text}");
    }
}
