//! Reads what a Helm chart needs, and finds the template behind a rendered field. It renders nothing.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::Value;
use tempfile::TempDir;

use super::options::Options;
use super::paths::{self, Folders};
use crate::k8s::{FieldPath, Kind, Location, Segment};
use crate::manifest;

pub(super) const CHART_FILE: &str = "Chart.yaml";
/// The folders of a chart that only Helm reads.
const CHART_FOLDERS: [&str; 3] = ["templates", "charts", "crds"];
/// The kinds that charts ask about before they choose an apiVersion. With no cluster, Helm would
/// deny each, and a chart would fall back on a version that is no longer served.
const SERVED_KINDS: [Kind; 3] = [Kind::PDB, Kind::HPA, Kind::CRON_JOB];
/// Through how many charts local dependencies are followed. They may form a circle.
const MOST_LOCAL_LEVELS: usize = 3;

/// A folder that holds a `Chart.yaml`.
#[derive(Clone)]
pub(super) struct Chart {
    pub folder: PathBuf,
    /// Whether the chart only lends templates to others, and cannot be rendered.
    pub is_library: bool,
    /// The dependencies that are neither in the chart's `charts` folder nor local.
    pub missing_dependencies: BTreeSet<String>,
    local_dependencies: Vec<LocalDependency>,
    /// A symbolic link in the chart that leaves the repository. A template could print its target.
    pub escaping_link: Option<PathBuf>,
}

/// A dependency that a `file://` address finds elsewhere in the repository.
#[derive(Clone)]
struct LocalDependency {
    name: String,
    /// The name that Helm gives its templates, if that is not its own.
    alias: Option<String>,
    chart: Chart,
}

/// Whether a path is one of [`CHART_FOLDERS`] in a chart.
pub(super) fn is_part_of_chart(path: &Path) -> bool {
    CHART_FOLDERS.iter().any(|name| path.ends_with(name))
        && path.with_file_name(CHART_FILE).is_file()
}

/// The value of a YAML file. One that cannot be read is null, and is left for Helm to refuse.
fn read_yaml(path: &Path) -> Value {
    if !path.is_file() {
        return Value::Null;
    }
    let text = manifest::whole_text(path).unwrap_or_default();
    manifest::first_document(&text).unwrap_or_default()
}

impl Chart {
    pub(super) fn read(folder: &Path, folders: &Folders) -> Self {
        Self::read_levels(folder, folders, MOST_LOCAL_LEVELS)
    }

    /// Reads the chart, and `levels` levels of its local dependencies.
    fn read_levels(folder: &Path, folders: &Folders, levels: usize) -> Self {
        let description = read_yaml(&folder.join(CHART_FILE));
        // A chart of apiVersion v1 lists its dependencies in a file of their own.
        let requirements = read_yaml(&folder.join("requirements.yaml"));
        let vendored = vendored_charts(folder);
        let mut chart = Self {
            folder: folder.into(),
            is_library: description["type"] == "library",
            missing_dependencies: BTreeSet::new(),
            local_dependencies: Vec::new(),
            escaping_link: escaping_link(folder, folders),
        };
        for list in [&description["dependencies"], &requirements["dependencies"]] {
            for dependency in list.as_array().into_iter().flatten() {
                let name = dependency["name"].as_str().unwrap_or_default();
                if vendored.iter().any(|entry| is_chart_named(entry, name)) {
                    continue;
                }
                match local_folder(dependency, folder, folders) {
                    Some(local) if levels > 0 => chart.add_local(LocalDependency {
                        name: name.into(),
                        alias: dependency["alias"].as_str().map(String::from),
                        chart: Self::read_levels(&local, folders, levels - 1),
                    }),
                    _ => chart.missing_dependencies.extend([name.into()]),
                }
            }
        }
        chart
    }

    /// Whatever keeps a dependency from being rendered keeps this chart from it too.
    fn add_local(&mut self, dependency: LocalDependency) {
        self.missing_dependencies.extend(dependency.chart.missing_dependencies.iter().cloned());
        if self.escaping_link.is_none() {
            self.escaping_link.clone_from(&dependency.chart.escaping_link);
        }
        self.local_dependencies.push(dependency);
    }

    /// A temporary copy of the chart, whose `charts` folder has the local dependencies too. It is
    /// `None` if there are none.
    pub(super) fn copy_with_local_dependencies(&self) -> io::Result<Option<TempDir>> {
        if self.local_dependencies.is_empty() {
            return Ok(None);
        }
        let copy = tempfile::tempdir()?;
        self.copy_to(copy.path())?;
        Ok(Some(copy))
    }

    fn copy_to(&self, target: &Path) -> io::Result<()> {
        let mut walker = walker_through_links(&self.folder);
        walker.filter_entry(|entry| entry.file_name() != ".git");
        for entry in walker.build() {
            let entry = entry.map_err(io::Error::other)?;
            let below = entry.path().strip_prefix(&self.folder).map_err(io::Error::other)?;
            if entry.path().is_dir() {
                fs::create_dir_all(target.join(below))?;
            } else if entry.path().is_file() {
                fs::write(target.join(below), fs::read(entry.path())?)?;
            }
        }
        // One chart may be listed under several aliases. Its name may not be fit for a path.
        let mut copied = BTreeSet::new();
        for dependency in &self.local_dependencies {
            if copied.insert(&dependency.name) {
                dependency.chart.copy_to(&target.join(format!("charts/local-{}", copied.len())))?;
            }
        }
        Ok(())
    }

    pub(super) fn file(&self) -> PathBuf {
        paths::without_dots(&self.folder.join(CHART_FILE))
    }

    /// The template that Helm names at the top of a document. A template in a packed dependency is
    /// no file, so the chart's own file stands for it.
    pub(super) fn template_of(&self, document: &str) -> PathBuf {
        let source = document.lines().find_map(|line| line.strip_prefix("# Source: "));
        // The path starts with the chart's name, which need not be that of its folder.
        let below_chart = source.and_then(|source| source.trim().split_once('/'));
        match below_chart.map(|(_, path)| self.path_of(Path::new(path))) {
            Some(template) if template.is_file() => template,
            _ => self.file(),
        }
    }

    /// Where the file is that Helm has at a path below this chart.
    fn path_of(&self, below_chart: &Path) -> PathBuf {
        for LocalDependency { name, alias, chart } in &self.local_dependencies {
            let folder = Path::new("charts").join(alias.as_ref().unwrap_or(name));
            if let Ok(below_dependency) = below_chart.strip_prefix(folder) {
                return chart.path_of(below_dependency);
            }
        }
        paths::without_dots(&self.folder.join(below_chart))
    }
}

/// The arguments that have `helm` render the chart in a folder. With these it contacts nothing.
pub(super) fn helm_arguments(folder: &Path, options: &Options) -> Vec<OsString> {
    let mut arguments: Vec<OsString> = vec![
        "template".into(),
        paths::as_argument(folder).into(),
        format!("--namespace={}", options.release_namespace()).into(),
        "--skip-tests".into(),
        // Helm fetches the schemas that a values.schema.json refers to.
        "--skip-schema-validation".into(),
    ];
    let mut served = SERVED_KINDS.to_vec();
    if options.is_openshift {
        served.push(Kind::SCC);
    }
    for kind in served {
        let version = kind.api_version();
        arguments.push(format!("--api-versions={version},{version}/{}", kind.name).into());
    }
    for file in &options.values {
        arguments.extend(["--values".into(), paths::as_argument(file).into()]);
    }
    arguments
}

/// The folder of a dependency whose `file://` address leads to a chart in the repository.
fn local_folder(dependency: &Value, chart_folder: &Path, folders: &Folders) -> Option<PathBuf> {
    let path = dependency["repository"].as_str()?.strip_prefix("file://")?;
    let folder = folders.resolve(&chart_folder.join(path))?;
    let is_chart = folders.contains(&folder) && folder.join(CHART_FILE).is_file();
    if is_chart { Some(folder) } else { None }
}

/// Helm follows the symbolic links in a chart.
fn walker_through_links(chart_folder: &Path) -> ignore::WalkBuilder {
    let mut walker = ignore::WalkBuilder::new(chart_folder);
    walker.standard_filters(false).follow_links(true);
    walker
}

fn escaping_link(chart_folder: &Path, folders: &Folders) -> Option<PathBuf> {
    let entries = walker_through_links(chart_folder).build().flatten();
    let mut links = entries.filter(|entry| entry.path_is_symlink());
    links.find(|link| !folders.contains(link.path())).map(|link| paths::without_dots(link.path()))
}

/// The folders and archives in a chart's `charts` folder.
fn vendored_charts(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.join("charts").read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).collect()
}

/// Whether a folder, or an archive such as `redis-1.2.3.tgz`, holds the chart of this name.
fn is_chart_named(path: &Path, name: &str) -> bool {
    if path.is_dir() {
        return read_yaml(&path.join(CHART_FILE))["name"] == name;
    }
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    file_name.starts_with(name) && file_name.ends_with(".tgz")
}

/// The line of a template that most likely renders a field.
pub(super) struct TemplateLine {
    pub location: Location,
    /// The value that the line takes, such as `pdb.minAvailable`.
    pub value_name: Option<String>,
}

/// Follows the keys of `path` down the template, from the line that names `kind`.
pub(super) fn find_in_template(template: &str, kind: &str, path: &FieldPath) -> TemplateLine {
    let text = manifest::whole_text(Path::new(template)).unwrap_or_default();
    let lines: Vec<&str> = text.lines().map(|line| line.trim_start_matches([' ', '-'])).collect();
    let names_kind =
        |line: &&str| line.strip_prefix("kind:").is_some_and(|rest| rest.contains(kind));
    let mut position = lines.iter().position(names_kind).unwrap_or(0);
    let mut is_field_found = false;
    for step in &path.0 {
        let Segment::Key(key) = step else { continue };
        let has_key =
            |line: &&str| line.strip_prefix(key.as_str()).is_some_and(|rest| rest.starts_with(':'));
        let offset = lines[position..].iter().position(has_key);
        is_field_found = offset.is_some();
        let Some(offset) = offset else { break };
        position += offset;
    }
    let value_name = if is_field_found { value_name_in(lines[position]) } else { None };
    TemplateLine { location: Location { file: template.into(), line: position + 1 }, value_name }
}

fn value_name_in(line: &str) -> Option<String> {
    let (_, rest) = line.split_once(".Values.")?;
    let is_end = |character: char| !character.is_alphanumeric() && !"._".contains(character);
    rest.split(is_end).next().map(String::from)
}
