//! Completion that needs no cluster, beside kubectl's for its own commands.

use std::path::Path;

use safeops_lab::{Binaries, Cmd};

use crate::table::{Figures, Table, Target};

const RUNS: usize = 21;

pub fn run(plugin: &Path) {
    let kubectl = Binaries::get().path("kubectl");
    let table = Table::start("Completion", "kubectl __complete");
    for (work, words) in [("A subcommand", &["dr"][..]), ("A flag of drain", &["drain", "--ig"])] {
        let of = |program: &Path| {
            Figures::of(RUNS, 0, || Cmd::new(program).arg("__complete").args(words))
        };
        table.row(work, of(plugin), Some(of(&kubectl)), &[Target::TimesFaster(1.0)]);
    }
}
