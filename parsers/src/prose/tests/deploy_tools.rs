use super::*;
use crate::facts::{DeployStep, LevantStep, Refusal};

fn steps(text: &str) -> Vec<DeployStep> {
    facts!(read(text), Deploy).into_iter().map(|(step, _)| step.clone()).collect()
}

#[test]
fn a_levant_run_keeps_its_job_until_the_verdict() {
    let text = format!(
        "2024-06-11T09:14:00+02:00 |INFO| levant/deploy: triggering a deployment job_id=shop\n\
         2024-06-11T09:14:02+02:00 |INFO| levant/job_status_checker: task cart in allocation {ID} now in running state\n\
         {{\"level\":\"info\",\"time\":\"2024-06-11T07:14:03Z\",\"message\":\"levant/deploy: job deployment successful\"}}\n\
         2018/05/02 16:40:11 CST [ERROR] levant/deploy: deployment {ID} has status failed, Levant will now exit\n\
         I see levant/deploy: job deployment successful every time"
    );
    let step = |job: Option<&str>, step| DeployStep::Levant { job: job.map(Into::into), step };
    assert_eq!(
        steps(&text),
        [
            step(Some("shop"), LevantStep::Triggered),
            step(Some("shop"), LevantStep::SawAlloc(ID.into())),
            step(Some("shop"), LevantStep::Verdict { successful: true }),
            step(None, LevantStep::DeploymentEnded { deployment: ID.into(), successful: false }),
            step(None, LevantStep::DeploymentFailed(ID.into())),
        ]
    );
    let out = read(&text);
    let times: Vec<_> = facts!(out, Deploy).into_iter().map(|(_, seen)| when(seen)).collect();
    assert_eq!(times[2..4], ["2024-06-11T07:14:03Z", "2018-05-02T16:40:11-00:00"]);
    assert_eq!(facts!(out, Alloc)[0].0.job.as_deref(), Some("shop"));
}

#[test]
fn a_promote_is_seen_in_a_command_a_url_or_a_scripts_words() {
    for line in [
        format!("+ nomad deployment promote -group web {ID} 2>&1"),
        format!("curl -XPOST \"$ADDR/v1/deployment/promote/{ID}\" -d @body"),
        format!("Canaries are up. Promoting deployment '{ID}'..."),
    ] {
        assert_eq!(steps(&line), [DeployStep::PromoteRequested { deployment: ID.into() }], "{line}");
    }
    assert_eq!(steps(&format!("not promoting {ID}\nnomad deployment promote $ID\npromoting a facade")), []);
}

#[test]
fn a_refusal_counts_only_as_a_reply() {
    let words = "can't promote terminal deployment";
    for reply in
        ["@", "reply: @", "rpc error: rpc error: @", "Error promoting deployment: Unexpected response code: 500 (@)"]
    {
        let refused = DeployStep::PromoteRefused { deployment: None, reason: Refusal::Terminal };
        assert_eq!(steps(&reply.replace('@', words)), [refused], "{reply}");
    }
    for quote in [
        "Why do we get @",
        "@ on every second rollout",
        "It fails with `rpc error: @`",
        "Title: @",
        "if grep -q \"@\" out; then",
        "# ignore: @",
        "  *\"@\"*)",
    ] {
        assert_eq!(steps(&format!("promoting {ID}\n{}", quote.replace('@', words))).len(), 1, "{quote}");
    }
}

#[test]
fn a_refusal_can_span_lines() {
    let text = "$ nomad deployment promote 91be03d7\nError promoting deployment: Unexpected response code: 500 (1 error occurred:\n\
                \t* Task group \"web\" has 1/3 healthy allocations\n\n)";
    let reason = Refusal::TooFewHealthy { group: "web".into(), healthy: 1, desired: 3 };
    assert_eq!(steps(text)[1], DeployStep::PromoteRefused { deployment: None, reason });
}

#[test]
fn old_levant_names_the_job_in_its_sentences() {
    let text = "2018/05/02 16:40:11 UTC [INFO] levant/deploy: triggering a deployment of job shop\n\
                2018/05/02 16:40:12 UTC [INFO] levant/job_status_checker: all allocations in deployment of job are running\n\
                2018/05/02 16:40:12 UTC [INFO] levant/deploy: deployment of job shop successful";
    let expected = [LevantStep::Triggered, LevantStep::Verdict { successful: true }];
    assert_eq!(steps(text), expected.map(|step| DeployStep::Levant { job: Some("shop".into()), step }));
}
