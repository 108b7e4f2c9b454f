//! Turns a kustomization or a chart into objects, or into the finding that says why it cannot be.

use std::ffi::OsString;
use std::path::Path;

use tempfile::TempDir;

use super::chart::{self, Chart};
use super::kustomization::{Obstacle, Overlay};
use super::options::Options;
use super::program::{self, Failure};
use super::{findings, ids, paths, plain_files, program_error};
use crate::k8s::{Location, ObjectRef, duration};
use crate::manifest::{self, FileRole, InputError, Manifests};
use crate::report::{Finding, Severity};
use crate::words;

/// What Helm says of a chart that is sound, but needs other values or another Kubernetes version.
const NEEDS_VALUES: [&str; 2] = ["execution error at", "chart requires kubeVersion"];

/// A folder that a program renders.
#[derive(Clone)]
pub(super) enum Build {
    Overlay(Overlay),
    Chart(Chart),
}

/// What came of a [`Build`].
#[derive(Default)]
pub(super) struct Output {
    /// The objects, unless the build failed or was not tried.
    pub objects: Option<Manifests>,
    /// Whether a program made the objects. Otherwise they were read from the listed files.
    pub is_rendered: bool,
    pub findings: Vec<Finding>,
}

impl Build {
    pub(super) fn folder(&self) -> &Path {
        match self {
            Self::Overlay(overlay) => overlay.folder(),
            Self::Chart(chart) => &chart.folder,
        }
    }

    fn program(&self) -> &'static str {
        match self {
            Self::Overlay(_) => "kubectl",
            Self::Chart(_) => "helm",
        }
    }

    /// The command that renders the folder, as messages name it.
    fn command(&self) -> &'static str {
        match self {
            Self::Overlay(_) => "kubectl kustomize",
            Self::Chart(_) => "helm template",
        }
    }

    pub(super) fn run(&self, options: &Options) -> Output {
        let mut findings = self.cut_short_files();
        findings.extend(self.obstacle_finding(options));
        if !findings.is_empty() {
            return Output { findings, ..Output::default() };
        }
        // kustomize takes quadratic time over a long list, and need not be installed for one.
        if let Self::Overlay(overlay) = self
            && let Some(objects) = read_listed_files(overlay, options)
        {
            return Output { objects: Some(objects), ..Output::default() };
        }
        match self.render(self.folder(), options) {
            Ok(output) => output,
            Err(failure) => {
                let mut findings = self.broken_resources();
                findings.push(self.failure_finding(&failure, options));
                Output { findings, ..Output::default() }
            }
        }
    }

    /// Calls the program. An overlay is built at `folder`, which may be a copy of its own.
    pub(super) fn render(&self, folder: &Path, options: &Options) -> Result<Output, Failure> {
        let stream = self.run_program(folder, options)?;
        let mut objects = Manifests::new(match self {
            Self::Overlay(_) => &options.namespace,
            Self::Chart(_) => options.release_namespace(),
        });
        let mut findings = Vec::new();
        // Each document is read by itself, so that one at fault leaves the others to be judged.
        for document in manifest::split_documents(&stream) {
            let source = match self {
                Self::Overlay(overlay) => overlay.top().file.clone(),
                Self::Chart(chart) => chart.template_of(document),
            };
            let added = objects.add_text(&source, document, FileRole::Rendered);
            if let Err(InputError::Document { problem, location, .. }) = added {
                findings.push(findings::invalid_output(&problem, &location.file));
            }
        }
        Ok(Output { objects: Some(objects), is_rendered: true, findings })
    }

    fn run_program(&self, folder: &Path, options: &Options) -> Result<String, Failure> {
        let run = |arguments: Vec<OsString>| {
            program::run(self.program(), &arguments, options.render_timeout)
        };
        match self {
            Self::Overlay(overlay) => run(kustomize_arguments(overlay, folder)),
            Self::Chart(chart) => {
                let copy = chart.copy_with_local_dependencies().map_err(Failure::CannotRun)?;
                let folder = copy.as_ref().map_or(folder, TempDir::path);
                run(chart::helm_arguments(folder, options))
            }
        }
    }

    /// The finding on a build that is not tried, since it would fetch something, run a plugin or
    /// read outside the repository.
    fn obstacle_finding(&self, options: &Options) -> Option<Finding> {
        match self {
            Self::Overlay(overlay) => self.overlay_obstacle_finding(overlay, options),
            Self::Chart(Chart { escaping_link: Some(link), .. }) => {
                let reason = format!("the link {} leads out of the repository", link.display());
                Some(self.not_judged(
                    &reason,
                    &format!("helm template {}", self.quoted_folder()),
                    options,
                ))
            }
            Self::Chart(chart) if chart.missing_dependencies.is_empty() => None,
            Self::Chart(chart) => {
                let names = words::list(&chart.missing_dependencies);
                let reason = format!("its charts folder lacks {names}, and nothing is fetched");
                let folder = self.quoted_folder();
                let command = format!("helm template --dependency-update {folder}");
                Some(self.not_judged(&reason, &command, options))
            }
        }
    }

    fn overlay_obstacle_finding(&self, overlay: &Overlay, options: &Options) -> Option<Finding> {
        if overlay.is_component() {
            let finding =
                findings::not_judged("it is a component, and no kustomization file lists it");
            let hint = "To judge it, list it in the components of an overlay.";
            return Some(self.place(finding.hint(hint)));
        }
        let (layer, obstacle) =
            overlay.layers.iter().find_map(|layer| Some((layer, layer.obstacle.as_ref()?)))?;
        let file = manifest::name(&layer.file);
        let (reason, command) = match obstacle {
            Obstacle::Remote(address) => {
                (format!("{file} needs {address}, and nothing is fetched"), "kubectl kustomize")
            }
            Obstacle::HelmCharts => (
                format!("{file} has kustomize run Helm, which may fetch charts"),
                "kubectl kustomize --enable-helm",
            ),
            Obstacle::Plugin(name) => (
                format!("{file} needs a plugin ({name}), and none is run"),
                "kustomize build --enable-alpha-plugins --enable-exec",
            ),
            Obstacle::Invalid { line } => {
                let message = "It is no valid kustomization, so nothing that uses it was judged.";
                let finding =
                    findings::on_input(ids::MANIFEST_INVALID, Severity::Error, message.into());
                return Some(findings::on_file(finding, Location { file, line: *line }));
            }
        };
        Some(self.not_judged(&reason, &format!("{command} {}", self.quoted_folder()), options))
    }

    fn failure_finding(&self, failure: &Failure, options: &Options) -> Finding {
        let command = self.command();
        let reason = match failure {
            Failure::Refused(error) => return self.refusal_finding(error, options),
            Failure::Absent => format!("{} is not on the PATH", self.program()),
            Failure::CannotRun(error) => format!("{} cannot be run: {error}", self.program()),
            Failure::TimedOut => {
                let limit = duration::format(options.render_timeout);
                format!("{command} was stopped after {limit}, the --render-timeout")
            }
            Failure::TooMuchOutput => {
                format!("{command} was stopped after printing {} MiB", program::MOST_OUTPUT >> 20)
            }
        };
        self.not_judged(&reason, &format!("{command} {}", self.quoted_folder()), options)
    }

    /// The finding on a program that failed with `error` on its stderr.
    fn refusal_finding(&self, error: &str, options: &Options) -> Finding {
        let quoted = program_error::quote(error);
        let message = format!("{} fails, so it was not judged:\n{quoted}", self.command());
        let mut finding = findings::on_input(ids::RENDER_FAILED, Severity::Error, message);
        let is_chart = matches!(self, Self::Chart(_));
        if error.contains("unknown flag") {
            finding.severity = Severity::Unknown;
            finding.hint = Some(format!("Install a newer {}.", self.program()));
        } else if is_chart && NEEDS_VALUES.iter().any(|words| error.contains(words)) {
            finding.severity = Severity::Unknown;
            let command = format!("helm template {} --values FILE", self.quoted_folder());
            finding.hint = Some(pipe_hint(&command, options));
        }
        self.place(finding)
    }

    /// The findings on the files of an overlay from which kustomize would drop documents.
    fn cut_short_files(&self) -> Vec<Finding> {
        let Self::Overlay(overlay) = self else { return Vec::new() };
        let files = overlay.layers.iter().flat_map(|layer| &layer.cut_short_files);
        files.map(|path| findings::documents_in_utf16(path)).collect()
    }

    /// The findings on the manifests of a failed overlay that cannot be read, each at its line.
    fn broken_resources(&self) -> Vec<Finding> {
        let Self::Overlay(overlay) = self else { return Vec::new() };
        let mut findings = Vec::new();
        for path in overlay.resources() {
            if let Err(error) = Manifests::default().add_file(path, FileRole::Found) {
                findings.extend(plain_files::diagnose(path, &error));
            }
        }
        findings
    }

    /// A finding whose hint pipes `command` to this program.
    fn not_judged(&self, reason: &str, command: &str, options: &Options) -> Finding {
        self.place(findings::not_judged(reason).hint(pipe_hint(command, options)))
    }

    /// Puts a finding on this build's folder, and at its file.
    fn place(&self, finding: Finding) -> Finding {
        let (kind, file) = match self {
            Self::Overlay(overlay) => ("Kustomization", overlay.top().file.clone()),
            Self::Chart(chart) => ("Chart", chart.file()),
        };
        let location = Location { file: manifest::name(&file), line: 1 };
        let object = ObjectRef::new(kind, "", &manifest::name(self.folder()));
        Finding { location: Some(location), ..finding.on(object) }
    }

    fn quoted_folder(&self) -> String {
        words::shell(&paths::as_argument(self.folder()).to_string_lossy()).into_owned()
    }
}

fn pipe_hint(command: &str, options: &Options) -> String {
    format!("To judge it:\n  {command} | kubectl safeops {} -f -", options.command)
}

fn kustomize_arguments(overlay: &Overlay, folder: &Path) -> Vec<OsString> {
    let mut arguments = vec!["kustomize".into(), paths::as_argument(folder).into()];
    if overlay.needs_files_outside_folders() {
        arguments.push("--load-restrictor=LoadRestrictionsNone".into());
    }
    arguments
}

/// The objects of an overlay that only lists files. It is `None` for any other overlay, and for one
/// that kustomize may refuse: one with a broken file, or with an object twice.
fn read_listed_files(overlay: &Overlay, options: &Options) -> Option<Manifests> {
    if !overlay.only_lists_files() {
        return None;
    }
    let mut objects = Manifests::new(&options.namespace);
    for path in overlay.resources() {
        objects.add_file(path, FileRole::Found).ok()?;
    }
    if objects.entries().any(|object| object.is_replaced) {
        return None;
    }
    Some(objects)
}
