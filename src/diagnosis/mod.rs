//! Relates findings to one another.

pub(crate) mod incidents;

use crate::rules::{self, Rule};

/// A finding with its rule.
pub(crate) type Found<'h> = (&'static Rule, rules::Finding<'h>);
