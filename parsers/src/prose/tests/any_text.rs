use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;

/// A line of real output, whole, or cut anywhere and joined to some mark and to the end of another.
fn line() -> impl Strategy<Value = String> {
    let samples = [job_files::JOB, events::ALLOC_STATUS, status::JOB_STATUS, status::JOB_RUN];
    let real = select(samples.iter().flat_map(|text| text.lines()).collect::<Vec<_>>());
    let marks =
        select(vec!["", "é", "…", "\"", "\\é", "${", "[[", "]]", "{", "}", "|", "\t", "\u{a0}", "<<E", "/*", "="]);
    let spliced = (real.clone(), any::<Index>(), marks, real.clone(), any::<Index>())
        .prop_map(|(a, i, mark, b, j)| format!("{}{mark}{}", &a[..i.index(a.len() + 1)], &b[j.index(b.len() + 1)..]));
    prop_oneof![real.prop_map(String::from), spliced]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn damaged_text_is_cited_as_written(
        sample in select(vec![job_files::JOB, events::ALLOC_STATUS, status::JOB_STATUS, status::JOB_RUN]),
        insertions in prop::collection::vec((any::<Index>(), line()), 0..12),
    ) {
        let mut lines: Vec<_> = sample.lines().collect();
        for (at, line) in &insertions {
            lines.insert(at.index(lines.len()), line);
        }
        for seen in read(&lines.join("\n")).observations {
            prop_assert!(lines[seen.cite.line as usize - 1][seen.cite.column() as usize - 1..].starts_with(&*seen.cite.excerpt()));
        }
    }

    #[test]
    fn nothing_before_a_fence_changes_the_job_after_it(before in prop::collection::vec(line(), 0..20)) {
        let out = read(&format!("{}\n```\n{}", before.join("\n"), job_files::JOB));
        prop_assert_eq!(facts!(out, JobSpec).last().map(|(job, _)| job.groups[0].tasks.len()), Some(2));
    }
}
