//! What a rule's detection answers, before anything is put into words.

use crate::rules::{Finding, Need, Outcomes};

pub(crate) use Lack::{Unjudged, Unseen};

/// Why a rule has no answer. `?` on a [`Need`] gives the first.
#[derive(Clone, Copy)]
pub(crate) enum Lack<'h> {
    /// Something happened that the rule must judge, and the evidence is not enough. The gate does not pass.
    Unjudged(Need<'h>),
    /// Nothing points to trouble, but this evidence would not show it.
    Unseen(Need<'h>),
}

impl<'h> From<Need<'h>> for Lack<'h> {
    fn from(need: Need<'h>) -> Self {
        Unjudged(need)
    }
}

/// What was found, `None` if all is well, or what is missing.
pub(crate) type Detected<'h, T> = Result<Option<T>, Lack<'h>>;

/// The first thing found, or else the first lack that weighs most.
pub(crate) fn first_found<'h, T>(answers: impl IntoIterator<Item = Detected<'h, T>>) -> Detected<'h, T> {
    let mut lack = None;
    for answer in answers {
        match (answer, lack) {
            (Ok(Some(found)), _) => return Ok(Some(found)),
            (Err(new), None) | (Err(new @ Unjudged(_)), Some(Unseen(_))) => lack = Some(new),
            _ => {}
        }
    }
    lack.map_or(Ok(None), Err)
}

impl<'h> Outcomes<'h> {
    /// Records the answers for the occasions on which one subject could be judged. With none, it is no subject.
    pub fn conclude<T>(
        &mut self,
        answers: impl IntoIterator<Item = Detected<'h, T>>,
        describe: impl Fn(T) -> Finding<'h>,
    ) {
        let (mut is_subject, mut was_found, mut unjudged, mut unseen) = (false, false, None, None);
        for answer in answers {
            is_subject = true;
            match answer {
                Ok(Some(detected)) => {
                    was_found = true;
                    self.found(describe(detected));
                }
                Ok(None) => {}
                Err(Unjudged(need)) => unjudged = unjudged.or(Some(need)),
                Err(Unseen(need)) => unseen = unseen.or(Some(need)),
            }
        }
        match (unjudged, unseen) {
            _ if was_found || !is_subject => {}
            (Some(need), _) => self.cannot_tell(need),
            (None, Some(need)) => self.cannot_see(need),
            (None, None) => self.clear(),
        }
    }
}
