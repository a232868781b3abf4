//! The parts of a job file that are kept. Everything else, and so every secret, is dropped as it is read.

use crate::facts::{Cite, Requirement, Setting};

/// The attributes and the blocks that matter in a block of this kind. No kind can hold itself, which bounds the
/// depth of the tree. `update`, `reschedule`, `restart` and `migrate` are whole, since a bug report needs them.
pub fn kept_in(kind: &str) -> (&'static [&'static str], &'static [&'static str]) {
    match kind {
        "" => (&[], &["job"]),
        "job" => (
            &["id", "namespace", "type", "datacenters", "priority"],
            &["group", "task", "update", "reschedule", "migrate", "periodic", "parameterized"],
        ),
        "group" => (
            &["count", "shutdown_delay", "stop_after_client_disconnect"],
            &[
                "task",
                "service",
                "update",
                "reschedule",
                "migrate",
                "restart",
                "scaling",
                "disconnect",
                "network",
                "volume",
            ],
        ),
        "task" => (
            &["driver", "leader", "shutdown_delay", "kill_timeout", "kill_signal"],
            &["service", "restart", "lifecycle", "resources", "template", "csi_plugin"],
        ),
        "update" => (
            &[
                "max_parallel",
                "health_check",
                "min_healthy_time",
                "healthy_deadline",
                "progress_deadline",
                "canary",
                "auto_revert",
                "auto_promote",
                "stagger",
            ],
            &[],
        ),
        "reschedule" => (&["attempts", "interval", "delay", "delay_function", "max_delay", "unlimited"], &[]),
        "restart" => (&["attempts", "interval", "delay", "mode", "render_templates"], &[]),
        "disconnect" => (&["stop_on_client_after"], &[]),
        "network" => (&["mode"], &[]),
        "migrate" => (&["max_parallel", "health_check", "min_healthy_time", "healthy_deadline"], &[]),
        "periodic" => (&["prohibit_overlap"], &[]),
        "lifecycle" => (&["hook", "sidecar"], &[]),
        "resources" => (&["memory"], &[]),
        "template" => (&["change_mode", "left_delimiter", "right_delimiter"], &[]),
        "volume" => (&["type", "source"], &[]),
        "csi_plugin" => (&["id"], &[]),
        "service" => (&["name", "provider"], &["check", "check_restart", "connect"]),
        "check" => (&["path"], &["check_restart"]),
        "check_restart" => (&["limit", "grace"], &[]),
        "connect" => (&[], &["sidecar_service", "sidecar_task", "gateway"]),
        "sidecar_service" => (&[], &["proxy"]),
        "proxy" => (&[], &["upstreams"]),
        "upstreams" => (&["destination_name"], &[]),
        _ => (&[], &[]),
    }
}

#[derive(Default)]
pub struct Block {
    pub kind: &'static str,
    pub label: String,
    pub attributes: Vec<Attribute>,
    pub blocks: Vec<Block>,
    /// What the text of a `template` block reads.
    pub reads: Vec<Requirement>,
    /// Part of it is left out or generated, so what it does not show is unknown.
    pub partial: bool,
    /// A template or a `dynamic` block decides whether it exists, and how often.
    pub conditional: bool,
}

pub struct Attribute {
    pub key: &'static str,
    pub cite: Cite,
    /// The value without its quotes, or the start of an expression as written.
    pub text: String,
    /// The plain strings of a list.
    pub items: Vec<String>,
    /// False if it hangs on a variable, a function or a template.
    pub literal: bool,
}

pub fn is_templated(text: &str) -> bool {
    ["${", "%{", "[[", "{{", "{%", "<%"].iter().any(|start| text.contains(start))
}

impl Block {
    pub fn all(&self, kind: &'static str) -> impl DoubleEndedIterator<Item = &Self> {
        self.blocks.iter().filter(move |block| block.kind == kind)
    }

    pub fn has(&self, kind: &'static str) -> bool {
        self.all(kind).next().is_some()
    }

    /// HCL1 lets an attribute be repeated, and the last one holds.
    pub fn attribute(&self, key: &str) -> Option<&Attribute> {
        self.attributes.iter().rfind(|attribute| attribute.key == key)
    }
}

/// The blocks in which a setting is looked up, the one that overrides the others first.
pub struct Scope<'a> {
    layers: Vec<Layer<'a>>,
}

enum Layer<'a> {
    Own(&'a Block),
    Inner(&'a Block),
    /// A block that may be among what is left out.
    Unseen,
}

impl<'a> Scope<'a> {
    pub fn of(block: &'a Block) -> Self {
        Self { layers: vec![Layer::Own(block)] }
    }

    /// The blocks of this kind in each of `owners`, innermost owner first.
    pub fn inherited(kind: &'static str, owners: &[&'a Block]) -> Self {
        let mut layers = Vec::new();
        for owner in owners {
            layers.extend(owner.all(kind).rev().map(Layer::Inner));
            if owner.partial && !owner.has(kind) {
                layers.push(Layer::Unseen);
            }
        }
        Self { layers }
    }

    pub fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    pub fn setting<T>(&self, key: &str, read: impl Fn(&str) -> Option<T>, default: Option<T>) -> Setting<T> {
        for layer in &self.layers {
            let (block, certain) = match layer {
                Layer::Own(block) => (block, true),
                Layer::Inner(block) => (block, !block.conditional),
                Layer::Unseen => return Setting { value: None, cite: None },
            };
            if let Some(attribute) = block.attribute(key) {
                let value = if certain && attribute.literal { read(&attribute.text) } else { None };
                return Setting { value, cite: Some(attribute.cite.clone()) };
            }
            if block.partial {
                return Setting { value: None, cite: None };
            }
        }
        Setting { value: default, cite: None }
    }

    pub fn value<T>(&self, key: &str, read: impl Fn(&str) -> Option<T>, default: Option<T>) -> Option<T> {
        self.setting(key, read, default).value
    }
}
