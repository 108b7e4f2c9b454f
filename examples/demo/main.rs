//! Runs the real plugin against a real control plane on loopback.
//!
//! `cargo run --example demo -- [STORY] [--keep]`. To add a story, write a module with
//! `pub fn play(stage: &Stage)` and list it in `STORIES`.

mod audit;
mod capi;
mod drain;
mod manual;
mod picture;
mod protect;
mod roll;
mod scc;
mod shop;
mod stage;
mod watchdog;

use clap::Parser;
use clap::builder::{PossibleValue, PossibleValuesParser};

use stage::Stage;

/// A name, what the story shows, and the story. The first is the default.
type Story = (&'static str, &'static str, fn(&Stage));

#[rustfmt::skip]
const STORIES: &[Story] = &[
    ("drain", "Drain one of a small shop's three nodes", drain::play),
    ("blocked", "A PodDisruptionBudget would hang the drain: see it, fix it, drain", drain::blocked),
    ("surge", "Move a single replica with no gap", drain::surge),
    ("dead-node", "Bring a StatefulSet back from a machine that is off", drain::dead_node),
    ("roll", "Patch and reboot a pool, and resume after a failure", roll::play),
    ("protect", "Keep the workloads up while another tool drains their node", protect::play),
    ("can-i-profile", "Find the permission that a watchdog lacks, before the outage", watchdog::play),
    ("capi-scope", "Catch an autoscaler before it deletes another cluster's machines", capi::play),
    ("scc-fit", "Learn that OpenShift would refuse an operator's fixed UID", scc::play),
    ("audit", "Stop a bad PodDisruptionBudget in review, and see what the loss of a zone would do", audit::play),
];

/// Starts a Kubernetes control plane on loopback and shows the plugin at work on it
#[derive(Parser)]
#[command(bin_name = "cargo run --example demo --")]
struct Args {
    /// The story to play
    #[arg(default_value = STORIES[0].0, value_parser = story_names())]
    story: String,
    /// Leave the cluster up afterwards, until Ctrl-C
    #[arg(long)]
    keep: bool,
    /// Fail if the manual shows another transcript of this story
    #[arg(long)]
    check_manual: bool,
}

fn story_names() -> PossibleValuesParser {
    PossibleValuesParser::new(
        STORIES.iter().map(|(name, about, _)| PossibleValue::new(name).help(about)),
    )
}

fn main() {
    let args = Args::parse();
    let (.., play) = STORIES.iter().find(|(name, ..)| *name == args.story).expect("a listed story");
    let stage = Stage::set(args.check_manual);
    play(&stage);
    if args.keep {
        stage.keep();
    }
}
