//! Tells from its words whose an error is, and where it ends.

use crate::facts::Scrap;
use crate::prose::words::{is_announced, is_fence, reports_failure};

/// How an agent's reasons for not starting begin, after its `==> `.
const AGENT_REFUSALS: &[&str] = &[
    "Error starting agent",
    "Error starting http server",
    "Error loading ",
    "Error initializing telemetry",
    "Error parsing Client.Meta",
    "Error using server.",
    "Failed to parse ",
    "Failed to open log file",
    "Failed to create logfile",
    "Must specify ",
    "Missing path in host_volume",
    "Bootstrap requires server mode",
    "Invalid ",
    "Region contains invalid",
    "Datacenter contains invalid",
    "Bind address resolution failed",
    "Cannot specify ",
    "retry_join and ",
    "server_join ",
    "start_join ",
];

/// The same, where they begin with the name of a setting or with a count.
const WITHIN_REFUSALS: &[&str] = &[
    " must be given as an absolute path",
    " invalid: ",
    " error occurred:",
    " errors occurred:",
    " error(s) occurred:",
];

/// Beginnings that only Nomad's CLI has.
const OF_THE_CLI: &[&str] = &[
    "Error getting job struct",
    "Error parsing job file from",
    "Error during plan",
    "Error determining leaders",
    "Error toggling drain mode",
    "Error updating drain specification",
    "Error updating scheduling eligibility",
    "Job validation errors",
    "failed to exec into task",
];

/// Consul's client words a refused request as Nomad's does, but has none of these.
const OBJECTS: &[&str] = &[
    "job",
    "alloc",
    "deployment",
    "evaluation",
    "volume",
    "plugin",
    "node status",
    "node info",
    "node pool",
    "querying node",
    "querying servers",
    "querying agent",
    "scaling",
    "scheduler",
    "variable",
    "quota",
    "bootstrapping:",
    "Nomad",
];

/// Steps that only a Nomad client names, in the error of a task or an allocation.
const OF_A_CLIENT: &[&str] = &[
    "failed to setup alloc: ",
    "pre-run hook \"",
    "prestart hook \"",
    "poststart hook \"",
    "failed to launch command with executor",
    "failed to download artifact \"",
    "Failed to pull `",
    "Template failed: ",
    "Template failed to ",
    "Missing: vault.",
    "Missing: kv.",
    "Missing: nomad.",
    "Missing: health.",
    "Vault: failed to ",
    "Vault: server failed to ",
];

/// What a `nomad` command prints.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Command {
    Agent,
    /// A task's own output or files.
    ShowsTask,
    Other,
}

impl Command {
    /// Of a line that is a command, with or without a prompt.
    pub fn of(text: &str) -> Option<Self> {
        let (before, arguments) = text.split_once("nomad ")?;
        let mut words = before.trim_end_matches(|c: char| !c.is_whitespace()).split_whitespace();
        let prompt = words.rfind(|word| *word != "sudo" && !word.contains('=')).unwrap_or("");
        let is_program = before.is_empty() || before.ends_with([' ', '/', '`']);
        if !is_program || !(prompt.is_empty() || prompt.ends_with(['$', '#', '>', '%', '+', '❯'])) {
            return None;
        }
        let mut words = arguments.split_whitespace();
        Some(match (words.next()?, words.next()) {
            ("agent", _) => Self::Agent,
            ("logs" | "exec" | "fs" | "action", _) | (_, Some("logs" | "exec" | "fs" | "action")) => Self::ShowsTask,
            _ => Self::Other,
        })
    }
}

/// The text less an arrow, the frame that Terraform draws, and the marks of a quotation.
pub fn unmarked(text: &str) -> &str {
    let text = text.strip_prefix("==> ").unwrap_or(text).trim_start_matches(['│', ' ']);
    let within = |mark: char| text.strip_prefix(mark)?.strip_suffix(mark);
    if text.starts_with('`') && text.ends_with('`') {
        return text.trim_matches('`').trim();
    }
    within('"').or_else(|| within('\'')).unwrap_or(text)
}

/// Where in Nomad an error comes from, if only Nomad can have written it. `answers` is the command just above.
pub fn of_nomad(said: &str, has_arrow: bool, answers: Option<Command>) -> Option<Scrap> {
    let starts = |starts: &[&str]| starts.iter().any(|start| said.starts_with(start));
    let is_error = starts(&["Error ", "Error: ", "error ", "Failed to ", "failed to "]);
    if is_error && is_from_the_api(said) || starts(OF_THE_CLI) {
        Some(Scrap::Cli)
    } else if is_agents_refusal(said, has_arrow || answers == Some(Command::Agent)) {
        Some(Scrap::Startup)
    } else if starts(OF_A_CLIENT) {
        Some(Scrap::Paste)
    } else {
        let is_side_note = said.contains(" stats") || said.contains("check for updates");
        let answers = answers.filter(|command| is_error && !is_side_note && *command != Command::ShowsTask)?;
        Some(if answers == Command::Agent { Scrap::Startup } else { Scrap::Cli })
    }
}

/// A request to Nomad failed, or Nomad refused it.
fn is_from_the_api(said: &str) -> bool {
    let marks = ["Unexpected response code: ", "Get \"http", "Put \"http", "Delete \"http", "Get http", "Put http"];
    let Some((lead, reply)) = marks.iter().filter_map(|mark| said.find(mark)).min().map(|at| said.split_at(at)) else {
        return false;
    };
    // The CLI goes on without the statistics of a task that has ended.
    if lead.contains(" stats") || lead.contains("Consul") || lead.contains("agent: ") && lead.contains("starting") {
        return false;
    }
    let is_nomads_reply = reply.starts_with("Unexpected") || reply.contains("/v1/");
    reply.contains(":4646/") || is_nomads_reply && OBJECTS.iter().any(|object| lead.contains(object))
}

/// `is_agents` says that the line has the agent's arrow, or follows its command.
fn is_agents_refusal(said: &str, is_agents: bool) -> bool {
    let is_of_a_neighbour = ["Consul server", "/consul.d", "/vault.d"].iter().any(|sign| said.contains(sign));
    // A warning, or a line of Packer or Vagrant.
    let is_labelled = said.split(' ').next().is_some_and(|first| first.ends_with(':'));
    let is_refusal = AGENT_REFUSALS.iter().any(|start| said.starts_with(start))
        || WITHIN_REFUSALS.iter().any(|words| said.contains(words)) && !is_labelled
        || said.starts_with("Error ") && said.contains("nomad");
    let is_nomads_alone = ["Error starting agent: client setup failed", "Error starting agent: server setup failed"]
        .iter()
        .any(|start| said.starts_with(start))
        || said.starts_with("Error loading configuration from") && said.contains("nomad");
    is_nomads_alone || is_agents && is_refusal && !is_of_a_neighbour
}

/// An error between backticks in a sentence.
pub fn quoted_error(text: &str) -> Option<&str> {
    let is_whole_error = |span: &&str| span.split(' ').count() >= 3 && reports_failure(span) && is_by_a_program(span);
    text.split('`').skip(1).step_by(2).find(is_whole_error)
}

/// A client's error that a sentence runs into.
pub fn error_in_sentence(said: &str) -> Option<&str> {
    let start = OF_A_CLIENT.iter().filter_map(|step| said.find(step)).min()?;
    Some(&said[start..]).filter(|_| !is_by_a_program(said))
}

/// Whether text reads like the error of a Go program: not a person's sentence, source code, or a line of an
/// application's log or trace.
pub fn is_by_a_program(text: &str) -> bool {
    const PERSONAL: &[&str] =
        &["i", "i'm", "i've", "we", "we're", "my", "our", "it", "this", "the", "when", "if", "but"];
    const LEVELS: &[&str] = &["TRACE", "DEBUG", "INFO", "WARN", "WARNING", "ERROR", "FATAL", "Traceback", "Exception"];
    let lead = text.split(": ").next().unwrap_or(text);
    let first = lead.split(' ').next().unwrap_or(lead);
    let is_personal = |word: &str| PERSONAL.iter().any(|personal| word.eq_ignore_ascii_case(personal));
    let is_chain = lead.len() < text.len();
    // `failed to find the plugin` has an article too.
    let opens_as_error = reports_failure(first) || lead.starts_with("could not ");
    let is_sentence = text.ends_with('?')
        || !is_chain && !opens_as_error && text.ends_with(['.', '!', ':'])
        || is_personal(first)
        || !opens_as_error && lead.split(' ').any(is_personal);
    let is_heading = lead.contains(' ')
        && lead.split(' ').all(|word| word.starts_with(char::is_uppercase))
        && !reports_failure(&text[lead.len()..]);
    let is_exception = first.len() > "Error".len() && (first.ends_with("Error") || first.ends_with("Exception"));
    let is_code = text.ends_with(['{', ';', ',']) || lead.contains(['=', '{']);
    text.trim_start_matches("* ").starts_with(|c: char| c.is_ascii_alphabetic())
        && text.contains(' ')
        && !(is_sentence || is_heading && is_chain || is_exception || is_code || LEVELS.contains(&first))
}

/// Whether the next line is part of an error.
pub fn goes_on(error: &str, next: &str, after_blank: bool) -> bool {
    let text = next.trim();
    if is_fence(text) || text.starts_with("$ ") || text.starts_with("==> ") || Command::of(text).is_some() {
        return false;
    }
    let count = |mark: char| error.matches(mark).count();
    let has_open_bracket = count('(') > count(')');
    if is_announced(error, text) || has_open_bracket && text == ")" {
        return true;
    }
    // A parser gives each fault as `FILE:LINE,COLUMN-COLUMN: `.
    let is_diagnostic =
        text.split(' ').next().and_then(|place| place.strip_suffix(':')?.rsplit_once(':')).is_some_and(|(_, range)| {
            range.contains(',') && range.bytes().all(|byte| byte.is_ascii_digit() || b",-".contains(&byte))
        });
    let was_wrapped = count('"') % 2 == 1 || has_open_bracket && text.contains(')');
    !after_blank
        && (error.ends_with(':') || is_diagnostic || was_wrapped && !error.contains('\n') || next.starts_with('\t'))
}
