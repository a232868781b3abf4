//! Drops what an input only repeats, so that memory follows the number of allocations and events, not of bytes.

mod breaks;
mod quota;

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use self::breaks::Breaks;
use self::quota::{Admission, Quota};
use super::Contents;
use super::direction::Direction;
use super::segments::Segments;
use crate::facts::{AgentFact, AllocSnapshot, Channel, Cite, Fact, JobState, Notice, Observation, Packer, Text};
use crate::gather::{Flaw, Format, Tally};

/// The kinds of object whose latest snapshot is remembered.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Object {
    Alloc,
    Node,
    Job,
}

#[derive(Default)]
pub(super) struct Reducer {
    kept: Segments<Observation>,
    /// A hash of what was seen, and its exact time or index.
    seen: FxHashSet<(u64, i64)>,
    latest: FxHashMap<(Object, Option<Text>, Text), usize>,
    lines: Quota,
    idle_heartbeats: u32,
    breaks: Breaks,
    direction: Direction,
    packer: Packer,
}

impl Reducer {
    pub fn extend(&mut self, observations: impl Iterator<Item = Observation>) {
        observations.for_each(|observation| self.push(observation));
    }

    pub fn break_block(&mut self) {
        self.direction.break_at(self.kept.len());
    }

    pub fn finish(self, mut tally: Tally, first_misread: Option<Cite>) -> Contents {
        let mut kept = self.kept;
        kept.shrink_to_fit();
        self.direction.put_oldest_first(&mut kept);
        tally.flaws.extend(self.lines.counted.map(|counted| (Flaw::TooManyWarnings, counted)));
        // Lines that any HashiCorp agent could have written count only beside lines that are plainly Nomad's.
        let unattributed = std::mem::take(&mut tally.unattributed);
        if tally.records_of(Format::AgentLog) > 0 {
            tally.count(Format::AgentLog, unattributed);
        } else {
            tally.skipped += unattributed;
            (tally.span, tally.zone_hints) = Default::default();
            kept.retain(|kept| {
                !matches!(&kept.fact, Fact::Notice(notice) if notice.scrap().is_none())
                    && !matches!(
                        kept.fact.about_agent(),
                        Some(AgentFact::Stopping | AgentFact::Banner(_) | AgentFact::Panic { .. })
                    )
            });
        }
        tally.idle_heartbeats = self.idle_heartbeats;
        tally.breaks = self.breaks.finish();
        // A reply that spans chunks is listed once for each. The longest is the whole of it.
        tally.replies.sort_by_key(|reply| (reply.line, reply.column, std::cmp::Reverse(reply.last_line)));
        tally.replies.dedup_by_key(|reply| (reply.line, reply.column));
        tally.zone_hints.sort_by_key(|hint| (hint.outer, hint.line));
        tally.zone_hints.dedup_by(|later, earlier| later.adds_nothing_to(earlier));

        Contents { observations: kept, tally, first_misread }
    }

    fn push(&mut self, mut observation: Observation) {
        self.breaks.see(&observation);
        let time = observation.time;
        let is_news = match &mut observation.fact {
            Fact::Heartbeat => return self.idle_heartbeats = self.idle_heartbeats.saturating_add(1),
            Fact::TaskEvent(event) if event.channel == Channel::Stored => {
                self.is_new((&event.alloc, &event.task, &event.kind), time.map_or(0, |time| time.nanos))
            }
            Fact::JobSpec(spec) => spec.stored.is_none_or(|stored| {
                self.is_new((&spec.namespace, &spec.id, stored.create_index), stored.version as i64)
            }),
            Fact::Deployment(snapshot) => snapshot.index.is_none_or(|index| self.is_new(&snapshot.id, index as i64)),
            Fact::Eval(snapshot) => snapshot.index.is_none_or(|index| self.is_new(&snapshot.id, index as i64)),
            Fact::Service(service) => {
                service.index.is_none_or(|index| self.is_new((&service.id, service.registered), index as i64))
            }
            Fact::Agent(fact) if matches!(**fact, AgentFact::NoLaterThan(_)) => {
                self.is_new((&*fact, &observation.host), 0)
            }
            Fact::Alloc(snapshot) => self.alloc_is_news(snapshot, time),
            Fact::Node(node) => {
                self.differs_from_latest((Object::Node, None, node.id.clone()), |latest| match latest {
                    Fact::Node(latest) => latest.state != node.state,
                    _ => true,
                })
            }
            Fact::JobState(job) => {
                self.differs_from_latest((Object::Job, job.namespace.clone(), job.id.clone()), |latest| match latest {
                    Fact::JobState(latest) => **latest != JobState { index: latest.index, ..(**job).clone() },
                    _ => true,
                })
            }
            Fact::Notice(_) | Fact::Neighbour(_) => match self.lines.admit(&observation, self.kept.len()) {
                Admission::Kept => true,
                Admission::Counted => false,
                Admission::InPlaceOf(position) => return self.replace(position, observation),
            },
            _ => true,
        };
        if is_news {
            self.idle_heartbeats = 0;
            self.direction.see(&observation);
            self.kept.push(observation);
            self.kept.just_filled().into_iter().for_each(|part| self.packer.pack_notices(part));
        }
    }

    /// The newer line stands for the older one and for all that that stood for.
    fn replace(&mut self, position: usize, mut newer: Observation) {
        let Some(older) = self.kept.get_mut(position) else { return };
        if let (Some(older), Some(newer)) = (notice_in(&mut older.fact), notice_in(&mut newer.fact)) {
            newer.dropped_before = older.dropped_before + 1;
        }
        *older = newer;
        self.direction.see_out_of_turn();
    }

    fn is_new(&mut self, thing: impl Hash, moment: i64) -> bool {
        self.seen.insert((FxBuildHasher.hash_one(thing), moment))
    }

    fn differs_from_latest(&mut self, key: (Object, Option<Text>, Text), differs: impl FnOnce(&Fact) -> bool) -> bool {
        let next = self.kept.len();
        let latest = self.latest.entry(key).or_insert(next);
        let is_news = self.kept.get(*latest).is_none_or(|latest| differs(&latest.fact));
        if is_news {
            *latest = next;
        }
        is_news
    }

    /// Most writes to an allocation only add task events. Those extend the snapshot before them.
    fn alloc_is_news(&mut self, snapshot: &mut AllocSnapshot, time: Option<crate::time::Time>) -> bool {
        let Some(index) = snapshot.index else { return true };
        let next = self.kept.len();
        let position = self.latest.entry((Object::Alloc, None, snapshot.id.clone())).or_insert(next);
        let Some(Observation { fact: Fact::Alloc(latest), .. }) = self.kept.get_mut(*position) else { return true };
        let latest_index = latest.unchanged_until.map(|(index, _)| index).or(latest.index).unwrap_or(0);
        if index < latest_index {
            let shape = snapshot.shape;
            return self.is_new((&snapshot.id, shape), index as i64);
        }
        if (latest.shape, &latest.state) == (snapshot.shape, &snapshot.state) {
            if index > latest_index {
                (latest.unchanged_until, latest.tasks) = (Some((index, time)), std::mem::take(&mut snapshot.tasks));
                self.idle_heartbeats = 0;
            }
            return false;
        }
        if !snapshot.tasks.is_empty() && snapshot.shape >= latest.shape {
            latest.tasks = Box::default();
        }
        if snapshot.placement == latest.placement {
            snapshot.placement = latest.placement.clone();
        }
        *position = next;
        true
    }
}

fn notice_in(fact: &mut Fact) -> Option<&mut Notice> {
    match fact {
        Fact::Notice(notice) => Some(notice),
        Fact::Neighbour(line) => Some(&mut line.notice),
        _ => None,
    }
}
