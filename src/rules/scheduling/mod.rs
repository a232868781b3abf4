//! Rules on placement, rescheduling and deployments.

use super::Rule;

pub(super) static RULES: &[&Rule] = &[];
