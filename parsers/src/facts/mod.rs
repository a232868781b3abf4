//! What the readers observe. A fact says what one record states, and nothing that takes two records to know:
//! ids may be prefixes, and times may lack a zone. Fields that can hold secrets have no place here.

mod action;
mod agent;
mod alloc;
mod cite;
mod cluster;
mod deploy;
mod job;
mod recording;
mod requirement;
mod task;

pub use action::*;
pub use agent::*;
pub use alloc::*;
pub use cite::*;
pub use cluster::*;
pub use deploy::*;
pub use job::*;
pub use recording::*;
pub use requirement::*;
pub use task::*;

use crate::time::Time;

/// An interned string. Facts are mostly these, so it is one pointer wide.
pub type Text = arcstr::ArcStr;

#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    pub cite: Cite,
    /// When it happened, if the record says. For a snapshot, when the object was last modified.
    pub time: Option<Time>,
    /// The time is not Nomad's but that of a wrapper such as syslog, and can lag.
    pub time_is_outer: bool,
    /// The host or container named by the line's wrapper.
    pub host: Option<Text>,
    pub fact: Fact,
}

/// Each is boxed, so that the small ones do not take the room of the large.
#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    TaskEvent(Box<TaskEvent>),
    Mark(Box<Mark>),
    Alloc(Box<AllocSnapshot>),
    JobSpec(Box<JobSpec>),
    JobState(Box<JobState>),
    Deployment(Box<DeploymentSnapshot>),
    Eval(Box<EvalSnapshot>),
    Node(Box<NodeSnapshot>),
    Service(Box<ServiceRegistration>),
    Agent(Box<AgentFact>),
    Notice(Box<Notice>),
    Neighbour(Box<Neighbour>),
    Deploy(Box<DeployStep>),
    Recording(Box<RecordingEntry>),
    Action(Box<Action>),
    /// An empty frame of the event stream. Readers count these and do not pass them on.
    Heartbeat,
}

impl Fact {
    pub fn about_agent(&self) -> Option<&AgentFact> {
        if let Self::Agent(fact) = self { Some(fact) } else { None }
    }
}

impl From<Action> for Fact {
    fn from(action: Action) -> Self {
        Self::Action(Box::new(action))
    }
}

impl From<AgentFact> for Fact {
    fn from(fact: AgentFact) -> Self {
        Self::Agent(Box::new(fact))
    }
}

impl From<Notice> for Fact {
    fn from(notice: Notice) -> Self {
        Self::Notice(Box::new(notice))
    }
}

impl From<DeployStep> for Fact {
    fn from(step: DeployStep) -> Self {
        Self::Deploy(Box::new(step))
    }
}

/// Declares an enum whose variants Nomad spells as fixed words.
macro_rules! worded {
    ($(#[$meta:meta])* $name:ident { $($variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($variant),+ }

        impl $name {
            pub fn parse(word: &str) -> Option<Self> {
                match word { $($word => Some(Self::$variant),)+ _ => None }
            }

            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }
    };
}
pub(crate) use worded;
