//! End-to-end tests: the real binary on real captures.

// Helpers of tests may give up as tests do.
#![allow(clippy::unwrap_used)]

mod bad_input;
mod blame;
mod bundle;
mod captures;
mod carriers;
mod causes;
mod clock_steps;
mod collect;
mod command_line;
mod common;
mod diff;
mod examples;
mod explain;
mod facts_file;
mod fates;
mod filters;
mod forms;
mod gate;
mod layers;
mod limits;
mod links;
mod neighbours;
mod outages;
mod outputs;
mod parts;
mod pastes;
mod problems;
mod report_causes;
mod reports;
mod rules_cluster;
mod rules_lifecycle;
mod rules_scheduling;
mod rules_tasks;
mod schema;
mod secrets;
mod ticket;
mod upgrade;
mod upstream;
mod why;
