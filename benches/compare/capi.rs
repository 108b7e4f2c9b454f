//! `capi-scope` on the dump of a large management cluster.

use std::path::Path;

use safeops_lab::{Cmd, Value, json};

use crate::table::{Figures, Table, Target};

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/capi/build.rs"]
mod build;

const MACHINES: usize = 20;

pub(crate) fn run(plugin: &Path) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let dump = folder.path().join("dump.json");
    let table = Table::start("capi-scope on a dump", "jq empty");
    for (clusters, namespaces) in [(1000, 1000), (1000, 1)] {
        let tenant = |number: usize| {
            build::tenant(&format!("team-{}", number % namespaces), &format!("c{number}"), MACHINES)
        };
        let items: Vec<Value> = (0..clusters).flat_map(tenant).collect();
        let mut list = json!({"apiVersion": "v1", "items": [], "kind": "List"});
        list["items"] = items.into();
        let text = serde_json::to_vec_pretty(&list).expect("JSON");
        std::fs::write(&dump, &text).expect("room for the dump");

        let ours = Figures::of(5, 0, || {
            Cmd::new(plugin).args(["capi-scope", "--strict", "-f"]).arg(&dump)
        });
        let jq = Figures::of(5, 0, || Cmd::new("jq").arg("empty").arg(&dump));
        let layout = if namespaces == 1 { " in one namespace" } else { "" };
        let work = format!("{clusters} clusters{layout}, {} MB", text.len() / 1_000_000);
        table.row(&work, ours, Some(jq), &[Target::TimesFaster(1.0)]);
    }
}
