//! Help, man pages, completions and colour.

use std::path::Path;
use std::process::Command;

use crate::common::{Capture, PROGRAM, run};

fn said(arguments: &[&str]) -> String {
    let ran = run(Path::new("."), arguments);
    assert_eq!((ran.code, &*ran.stderr), (0, ""), "{arguments:?}");
    ran.stdout
}

fn commands() -> Vec<String> {
    let help = said(&["--help"]);
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let commands: Vec<String> = names.filter(|name| *name != "help").map(Into::into).collect();
    assert!(commands.contains(&"analyze".into()), "{help}");
    commands
}

#[test]
fn every_command_has_examples_and_a_man_page() {
    assert!(said(&["--help"]).contains("Examples:\n  nforensics "));
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(run(folder.path(), &["man", "-o", "man1"]).code, 0);
    let written = |name: &str| std::fs::read_to_string(folder.path().join(format!("man1/{name}.1"))).unwrap();
    assert_eq!(said(&["man"]), written("nforensics"));
    for command in commands() {
        let help = said(&[&command, "--help"]);
        let examples = help.split_once("\nExample").unwrap_or_else(|| panic!("{command} has no example")).1;
        assert!(examples.contains(&format!("nforensics {command}")), "{help}");
        let page = said(&["man", &command]);
        assert!(page.contains(&format!(".TH nforensics-{command} 1")) && page.contains("Example"), "{page}");
        assert_eq!(page, written(&format!("nforensics-{command}")));
    }
    assert!(run(folder.path(), &["man", "analyse"]).stderr.contains("did you mean \"analyze\"?"));
}

#[test]
fn completions_know_every_command() {
    let commands = commands();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = said(&["completions", shell]);
        assert!(
            script.contains("min-confidence") && commands.iter().all(|command| script.contains(command)),
            "{shell}"
        );
    }
}

#[test]
fn no_color_outranks_a_wish_for_colour() {
    let input = Capture::named("delay-on-restart@1.11.3").input;
    for arguments in [&["analyze", "."][..], &["timeline", "."], &["explain", "stop-out-of-order"], &["--help"]] {
        let is_coloured = |variables: &[&str]| {
            let mut command = Command::new(PROGRAM);
            command.args(arguments).current_dir(&input).env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE");
            command.envs(variables.iter().map(|name| (name, "1"))).output().unwrap().stdout.contains(&0x1b)
        };
        let cases = [&[][..], &["CLICOLOR_FORCE"], &["CLICOLOR_FORCE", "NO_COLOR"]];
        assert_eq!(cases.map(is_coloured), [false, true, false], "{arguments:?}");
    }
}
