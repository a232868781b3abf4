//! The logs of the programs that run beside Nomad. Only what reports trouble is kept.

pub(crate) mod hashicorp;
mod kernel;
mod logrus;
mod systemd;

use crate::facts::{Fact, Level, Neighbour};
use crate::gather::{Format, Gather};
use crate::line::Line;
use crate::log::{self, Fields};
use crate::time::{Time, TimeReader};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Consul,
    Vault,
    Dockerd,
    Containerd,
    Systemd,
    Kernel,
}

/// The program that a line's wrapper names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tag {
    /// No name, or one that may be a script that runs Nomad.
    #[default]
    Unknown,
    Nomad,
    Neighbour(Program),
    /// A program that has nothing to say about a cluster.
    Unrelated,
}

impl Tag {
    pub fn of(program: &str) -> Self {
        let name = program.bytes().rposition(|byte| byte == b'/').map_or(program, |slash| &program[slash + 1..]);
        match name {
            "nomad" | "nomad.exe" => Self::Nomad,
            "kernel" => Self::Neighbour(Program::Kernel),
            "systemd" | "systemd-oomd" => Self::Neighbour(Program::Systemd),
            "dockerd" | "dockerd-current" => Self::Neighbour(Program::Dockerd),
            "containerd" => Self::Neighbour(Program::Containerd),
            "CRON" | "cron" | "crond" | "sshd" | "sudo" | "rsyslogd" | "audit" => Self::Unrelated,
            _ if name.starts_with("systemd") || name.starts_with("consul-template") => Self::Unrelated,
            _ if name.starts_with("consul") => Self::Neighbour(Program::Consul),
            _ if name.starts_with("vault") => Self::Neighbour(Program::Vault),
            _ => Self::Unknown,
        }
    }

    pub fn is_foreign(self) -> bool {
        matches!(self, Self::Neighbour(_) | Self::Unrelated)
    }

    pub fn word(self) -> Option<&'static str> {
        match self {
            Self::Nomad => Some("nomad"),
            Self::Neighbour(program) => Some(program.word()),
            Self::Unknown | Self::Unrelated => None,
        }
    }

    /// Counts a foreign line if it has nothing to add, and says whether it did.
    pub(crate) fn pass_over(self, text: &str, times: &mut TimeReader, out: &mut Gather) -> bool {
        let is_quiet = match self {
            Self::Unknown | Self::Nomad => false,
            Self::Unrelated => {
                out.tally.skipped += 1;
                return true;
            }
            // A line with no header may be the rest of an error.
            Self::Neighbour(program) if program.writes_hclog() => {
                log::timed(text, times).is_some_and(|record| record.level().is_some_and(|level| level < Level::Warn))
            }
            Self::Neighbour(program) => program.trouble_in(text).is_none(),
        };
        out.tally.count(Format::NeighbourLog, u64::from(is_quiet));
        is_quiet
    }
}

/// A line that reports trouble.
pub(crate) struct Trouble<'a> {
    pub time: Option<Time>,
    pub level: Level,
    pub logger: &'a str,
    pub fields: Fields<'a>,
}

impl<'a> Trouble<'a> {
    fn plain(level: Level, message: &'a str) -> Self {
        Self { time: None, level, logger: "", fields: Fields::only_message(message) }
    }
}

impl Program {
    fn word(self) -> &'static str {
        match self {
            Self::Consul => "consul",
            Self::Vault => "vault",
            Self::Dockerd => "dockerd",
            Self::Containerd => "containerd",
            Self::Systemd => "systemd",
            Self::Kernel => "kernel",
        }
    }

    /// Its records are read by Nomad's own grammar.
    pub(crate) fn writes_hclog(self) -> bool {
        matches!(self, Self::Consul | Self::Vault)
    }

    /// For a line that is not hclog.
    pub(crate) fn trouble_in(self, text: &str) -> Option<Trouble<'_>> {
        let text = text.trim();
        let crash = || {
            let is_crash = text.starts_with("panic: ") || text.starts_with("fatal error: ");
            is_crash.then(|| Trouble::plain(Level::Error, text))
        };
        match self {
            Self::Consul | Self::Vault => hashicorp::failed_start(text).or_else(crash),
            Self::Dockerd | Self::Containerd => logrus::trouble_in(text).or_else(crash),
            Self::Systemd => systemd::trouble_in(text),
            Self::Kernel => kernel::trouble_in(text),
        }
    }

    /// Counts a line of this program, and keeps it if it reports trouble.
    pub(crate) fn read(self, trouble: Option<Trouble<'_>>, line: &Line<'_>, out: &mut Gather) {
        out.tally.count(Format::NeighbourLog, 1);
        if let Some(Trouble { time, level, logger, fields }) = trouble {
            let (program, notice) = (out.text(self.word()), log::notice_of(Some(level), logger, &fields, out));
            out.observe(line, time, Fact::Neighbour(Box::new(Neighbour { program, notice })));
        }
    }
}

/// Knows a neighbour's line by its form, where no wrapper names the program.
#[derive(Default)]
pub(crate) struct Recogniser {
    logrus: logrus::Recogniser,
    hashicorp: hashicorp::Recogniser,
}

impl Recogniser {
    pub fn program_of(&mut self, line: &Line<'_>) -> Option<Program> {
        let text = line.text.trim_start();
        (self.logrus.program_of(text))
            .or_else(|| kernel::has_its_form(text).then_some(Program::Kernel))
            .or_else(|| systemd::has_its_form(text).then_some(Program::Systemd))
            .or_else(|| self.hashicorp.program_of(text, line.number))
    }
}
