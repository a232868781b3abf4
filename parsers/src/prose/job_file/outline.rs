//! Writes the tree of a job file as a job file again. The tree holds no secret, so neither does its outline.

use super::tree::{Attribute, Block, is_templated};
use crate::template_reads;

pub fn outline(job: &Block) -> String {
    let mut lines = Vec::new();
    block(job, "", &mut lines);
    lines.join("\n")
}

fn block(of: &Block, indent: &str, lines: &mut Vec<String>) {
    let label = if of.label.is_empty() { String::new() } else { format!(" \"{}\"", of.label) };
    let inner = format!("{indent}  ");
    lines.extend(of.conditional.then(|| format!("{indent}[[ if .unknown ]]")));
    lines.push(format!("{indent}{}{label} {{", of.kind));
    lines.extend(of.attributes.iter().map(|attribute| format!("{inner}{} = {}", attribute.key, value(attribute))));
    lines.extend((!of.reads.is_empty()).then(|| format!("{inner}data = \"{}\"", template_reads::outline(&of.reads))));
    of.blocks.iter().for_each(|nested| block(nested, &inner, lines));
    lines.extend(of.partial.then(|| format!("{inner}...")));
    lines.push(format!("{indent}}}"));
    lines.extend(of.conditional.then(|| format!("{indent}[[ end ]]")));
}

fn value(attribute: &Attribute) -> String {
    let text = &attribute.text;
    if text == "[" {
        format!("[{}]", Vec::from_iter(attribute.items.iter().map(|item| format!("\"{item}\""))).join(", "))
    } else if attribute.literal && (text.parse::<u64>().is_ok() || text.parse::<bool>().is_ok()) {
        text.clone()
    } else if attribute.literal || matches!(attribute.key, "id" | "name") && is_templated(text) {
        format!("\"{text}\"")
    } else {
        "var.unknown".into()
    }
}
