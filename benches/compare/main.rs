//! Measures the plugin beside its peers, and prints the tables of `docs/benchmarks.md`.
//!
//! `cargo bench -- [TOPIC]...` runs the topics named, or all. To add one, write a module with
//! `pub fn run(plugin: &Path)` and list it in `TOPICS`:
//!
//! ```ignore
//! let ours = Figures::of(5, 0, || Cmd::new(plugin).args(["drain", "a", "-f", "dump.json"]));
//! let jq = Figures::of(5, 0, || Cmd::new("jq").args([".items | length", "dump.json"]));
//! let table = Table::start("Offline check", "jq");
//! table.row("5,000 pods", ours, Some(jq), &[Target::TimesFaster(1.0), Target::MibUnder(100.0)]);
//! ```
//!
//! `SAFEOPS_BIN` names another build of the plugin, and `SAFEOPS_BENCH_RUNS` overrides the number
//! of runs. `cargo test --bench compare -- TOPIC` tries a topic without a release build.

mod audit;
mod can_i_profile;
mod capi;
mod drain;
mod dump;
mod growth;
mod protect;
mod roll;
mod scc;
mod server_cost;
#[allow(dead_code, reason = "each topic uses a part of it")]
mod table;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

type Topic = (&'static str, fn(&Path));

#[rustfmt::skip]
const TOPICS: &[Topic] = &[
    ("drain", drain::run),
    ("roll", roll::run),
    ("roll-wide", roll::wide),
    ("protect", protect::run),
    ("server-cost", server_cost::run),
    ("dump", dump::run),
    ("growth", growth::run),
    ("can-i-profile", can_i_profile::run),
    ("capi-scope", capi::run),
    ("scc-fit", scc::run),
    ("audit-dump", audit::on_dump),
    ("audit-repository", audit::on_repository),
    ("audit-fleet", audit::on_fleet),
];

fn main() -> ExitCode {
    safeops_lab::meter_if_asked();
    // cargo passes --bench.
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let names: Vec<&str> = TOPICS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("There is no topic `{unknown}`. The topics are: {}", names.join(", "));
        return ExitCode::from(2);
    }

    let built = PathBuf::from(env!("CARGO_BIN_EXE_kubectl-safeops"));
    let plugin = std::env::var_os("SAFEOPS_BIN").map_or(built, PathBuf::from);
    let plugin = plugin.canonicalize().expect("the plugin's binary exists");
    for (name, run) in TOPICS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            run(&plugin);
        }
    }
    if table::missed_a_target() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
