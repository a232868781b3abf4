//! One pass over the allocations for all rules that judge them one by one.
//!
//! A large history does not fit a processor's cache, and a pass for each rule would mostly wait for memory. So every
//! rule sees a few allocations before any sees the next few. The answers are then recorded in the allocations' order.

use rayon::prelude::*;

use super::{Need, Outcomes};
use crate::history::{Alloc, History};

const ALLOCS_AT_ONCE: usize = 48;

type Judge<'h> = Box<dyn Fn(&'h Alloc<'h>, &mut Outcomes<'h>) + Send + Sync + 'h>;
type Ending<'h> = Box<dyn FnOnce(&mut Outcomes<'h>) + Send + Sync + 'h>;

/// What a rule's check has left for the pass.
#[derive(Default)]
pub(super) struct Pending<'h> {
    judge: Option<Judge<'h>>,
    endings: Vec<Ending<'h>>,
}

impl<'h> Outcomes<'h> {
    /// Has every allocation judged once the check has returned. What must follow that goes in [`Self::afterwards`].
    pub fn for_each_alloc(
        &mut self,
        history: &'h History<'h>,
        judge: impl Fn(&'h Alloc<'h>, &mut Self) + Send + Sync + 'h,
    ) {
        let earlier = self.pending.judge.replace(Box::new(judge));
        debug_assert!(earlier.is_none(), "{} has two passes", self.rule.id);
        // Having found no subject proves nothing if the evidence would not show one.
        self.afterwards(|out| {
            if out.checked + out.not_checked == 0 && !history.shows_task_events() {
                out.cannot_see(Need::Allocs);
            }
        });
    }

    /// Runs when the allocations have been judged.
    pub fn afterwards(&mut self, ending: impl FnOnce(&mut Self) + Send + Sync + 'h) {
        self.pending.endings.push(Box::new(ending));
    }
}

pub(super) fn finish<'h>(allocs: &'h [Alloc<'h>], outcomes: &mut [Outcomes<'h>]) {
    let judges: Vec<_> = outcomes.iter_mut().map(|outcomes| outcomes.pending.judge.take()).collect();
    let judge_some = |allocs: &'h [Alloc<'h>]| {
        let by_rule = |(judge, whole): (&Option<Judge<'h>>, &Outcomes<'h>)| {
            let (judge, mut part) = (judge.as_ref()?, whole.part());
            allocs.iter().for_each(|alloc| judge(alloc, &mut part));
            Some(Box::new(part))
        };
        judges.par_iter().zip(&*outcomes).map(by_rule).collect::<Vec<_>>()
    };
    for parts in allocs.par_chunks(ALLOCS_AT_ONCE).map(judge_some).collect::<Vec<_>>() {
        outcomes.iter_mut().zip(parts).for_each(|(whole, part)| part.into_iter().for_each(|part| whole.absorb(*part)));
    }
    outcomes.par_iter_mut().for_each(|outcomes| {
        std::mem::take(&mut outcomes.pending.endings).into_iter().for_each(|ending| ending(outcomes));
    });
}
