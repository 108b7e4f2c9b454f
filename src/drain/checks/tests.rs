//! What holds for the checks as a whole.

use std::fs;
use std::path::{Path, PathBuf};

use futures::FutureExt;

use super::{Check, CheckContext, DRAIN_CHECKS, Question};
use crate::cluster::Source;
use crate::drain::options::Options;
use crate::drain::plan::Planner;
use crate::drain::snapshot::gather::{Targets, gather};
use crate::drain::snapshot::{DryRuns, Snapshot};
use crate::k8s::Str;
use crate::manifest::Manifests;
use crate::report::Finding;

/// Each dump of the offline tests, as it is and with every node cordoned, which leaves no room.
fn dumps() -> Vec<(PathBuf, Snapshot)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/drain_offline/data");
    let mut dumps = Vec::new();
    for entry in fs::read_dir(&folder).unwrap() {
        let path = entry.unwrap().path();
        let files = Manifests::read(&[folder.join("none.yaml"), path.clone()], "default").unwrap();
        let source = Source { files: Some(files), server: None };
        for cordons_all in [false, true] {
            // A file with no node only holds objects to lay over another dump.
            let Some(Ok((mut cluster, _))) = gather(&source, &Targets::Each).now_or_never() else {
                continue;
            };
            for node in &mut cluster.nodes {
                node.spec.unschedulable |= cordons_all;
            }
            dumps.push((path.clone(), cluster));
        }
    }
    dumps
}

/// Every field of each finding, and of those nested under it, in an order that is not the checks'.
fn sorted_text(findings: &[Finding]) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in findings {
        let alone = Finding { consequences: Vec::new(), ..finding.clone() };
        lines.push(format!("{alone:?} with {:?}", sorted_text(&finding.consequences)));
    }
    lines.sort();
    lines
}

#[test]
fn the_checks_give_the_same_findings_in_any_order() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut nested = 0;
    for (path, cluster) in dumps() {
        let Some(node) = cluster.nodes.first() else { continue };
        let nodes: [Str; 1] = [node.metadata.name.clone()];
        for (question, surge) in [(Question::Drain, Some(true)), (Question::Audit, None)] {
            let options = Options { surge, ..Options::default() };
            let dry_runs = DryRuns::default();
            let planner = Planner::new(&cluster, &options, &nodes);
            let plan = planner.plan(&nodes, &dry_runs);
            let context = CheckContext::new(question, &planner, &plan, &dry_runs);
            let run = |checks: &[Check]| {
                let mut checked = context.run_checks(checks);
                checked.report_unchecked();
                for objects in checked.depends_on.values_mut() {
                    objects.sort();
                }
                (sorted_text(&checked.findings), checked.depends_on, checked.pdb_effects)
            };

            let expected = run(DRAIN_CHECKS);
            let mut checks = DRAIN_CHECKS.to_vec();
            checks.reverse();
            for _ in 0..4 {
                assert_eq!(run(&checks), expected, "{} as {question:?}", path.display());
                random.shuffle(&mut checks);
            }
            nested += context.run().findings.iter().flat_map(|found| &found.consequences).count();
        }
    }
    assert!(nested >= 10, "only {nested} findings followed from one of another check");
}
