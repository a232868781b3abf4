use askama::Template;

use super::{Section, headline, jitter, paths, sections};
use crate::model::{Diff, Outcome, Trend};
use crate::report::html::frame::Frame;

const MOST_ALIKE: usize = 1000;

#[derive(Template)]
#[template(path = "diff/page.html")]
struct Page<'d> {
    frame: Frame,
    diff: &'d Diff,
    headline: String,
    paths: Option<String>,
    sections: Vec<Section>,
    jitter: String,
}

pub(crate) fn html(diff: &Diff) -> String {
    let page = Page {
        frame: Frame::new(include_str!("page.css"), ""),
        diff,
        headline: headline(diff),
        paths: paths(diff),
        sections: sections(diff, MOST_ALIKE),
        jitter: jitter(diff),
    };
    page.render().expect("no value in the template fails to display")
}

impl Page<'_> {
    fn class_of_verdict(&self) -> &'static str {
        match self.diff.outcome {
            Outcome::Fail => "error",
            Outcome::Incomplete => "warning",
            Outcome::Pass => "good",
        }
    }
}

impl super::Row {
    fn class(&self) -> &'static str {
        match self.change {
            Trend::New | Trend::Worse => "error",
            Trend::NotChecked => "warning",
            Trend::Gone | Trend::Better => "good",
            Trend::Same => "info",
        }
    }
}
