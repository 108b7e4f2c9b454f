//! The gates of `docs/ci.md` and the pre-commit hooks, run as they are written.

use std::fs;

use regex::Regex;
use safeops_lab::{Cmd, Value};

use crate::{PLUGIN, linked, path_with, repository};

const MANIFESTS: &str = include_str!("../../examples/demo/search.yaml");

/// Each gate's commands that run the plugin.
fn gates() -> Vec<Vec<String>> {
    let page = fs::read_to_string(repository("docs/ci.md")).unwrap();
    let block = Regex::new("(?s)```yaml\n(.*?)```").unwrap();
    let mut blocks =
        block.captures_iter(&page).map(|it| serde_yaml::from_str::<Value>(&it[1]).unwrap());
    let github = blocks.next().unwrap();
    let gitlab = blocks.next().unwrap();
    let hooks = fs::read(repository(".pre-commit-hooks.yaml")).unwrap();
    let hooks: Vec<Value> = serde_yaml::from_slice(&hooks).unwrap();

    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let texts = |list: &Value| Vec::from_iter(list.as_array().unwrap().iter().map(text));
    let steps = github["jobs"]["audit"]["steps"].as_array().unwrap().iter();
    let steps = steps.map(|step| text(&step["run"])).filter(|it| it.starts_with("kubectl-safeops"));
    let hook =
        |hook: &Value| vec![format!("{} {}", text(&hook["entry"]), texts(&hook["args"]).join(" "))];
    [steps.collect(), texts(&gitlab["safeops"]["script"])]
        .into_iter()
        .chain(hooks.iter().map(hook))
        .collect()
}

#[test]
fn each_gate_stops_a_pdb_that_allows_no_eviction_and_passes_its_fix() {
    let folder = linked(PLUGIN.as_ref());
    let folder = folder.path();
    fs::create_dir(folder.join("manifests")).unwrap();
    let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap();
    for (manifest, expected) in
        [(MANIFESTS.replace("minAvailable", "maxUnavailable"), 0), (MANIFESTS.into(), 1)]
    {
        fs::write(folder.join("manifests/search.yaml"), manifest).unwrap();
        for commands in gates() {
            let codes = commands.iter().map(|command| {
                let shell = Cmd::new("bash").env("PATH", path_with(folder)).current_dir(folder);
                shell.env("GITHUB_STEP_SUMMARY", "summary.md").args(["-c", command]).run().code
            });
            assert_eq!(codes.max(), Some(expected), "{commands:?}");
        }
    }
    for report in ["summary.md", "safeops.sarif", "safeops.html", "safeops.xml"] {
        assert!(read(report).contains("manifests/search.yaml"), "{report}");
    }
}
