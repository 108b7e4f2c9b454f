//! What `audit`, `scc-fit` and `can-i-profile` do around their check: read the folders of `-f` as a
//! repository, and print, write or apply the fixes of its units.

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use super::global::Output;
use super::{Error, Session};
use crate::cluster::{Client, Source};
use crate::fix::ResolvedReport;
use crate::k8s::duration;
use crate::report::{Exit, Tone};
use crate::repository::{self, RenderObserver, Repository};
use crate::ui::{ProgressDisplay, Row, Ui};

/// The flags on how the kustomizations and charts in the folders of `-f` are rendered.
#[derive(clap::Args, Clone)]
pub(crate) struct RenderFlags {
    /// Pass these values to each Helm chart in the folders of -f
    #[arg(long = "values", id = "chart_values", value_name = "FILE")]
    values: Vec<PathBuf>,
    /// How long kubectl kustomize or helm template may take for one folder; 0 is no limit
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, default_value = "2m")]
    render_timeout: Duration,
}

impl RenderFlags {
    /// The options of `command` for the paths of `-f`. Objects that name no namespace go into that
    /// of `-n`, or else into the server's.
    pub(super) fn options(
        &self,
        command: &'static str,
        session: &Session,
        server: Option<&Client>,
    ) -> repository::Options {
        let global = &session.global;
        let namespace = global.namespace.as_deref().or(server.map(Client::default_namespace));
        repository::Options {
            paths: global.files.clone(),
            recursive: global.recursive,
            namespace: namespace.unwrap_or("default").into(),
            is_namespace_given: namespace.is_some(),
            values: self.values.clone(),
            render_timeout: self.render_timeout,
            is_openshift: false,
            command,
        }
    }
}

/// A progress bar that is shown while something is rendered.
struct RenderBar<'a> {
    ui: &'a Ui,
    display: RefCell<Option<ProgressDisplay>>,
}

impl RenderObserver for RenderBar<'_> {
    fn rendered(&self, done: usize, total: usize) {
        let mut display = self.display.borrow_mut();
        if done == total {
            *display = None;
            return;
        }
        let label = "Rendering".into();
        let row = Row { label, done, total, note: String::new(), tone: Tone::Plain };
        display.get_or_insert_with(|| self.ui.progress()).update(&[row]);
    }
}

impl Session {
    fn render_bar(&self) -> RenderBar<'_> {
        RenderBar { ui: &self.ui, display: RefCell::default() }
    }

    /// The folders and files of `-f`, the cluster, or both. With `--offline` alone it holds no object.
    pub(super) fn read_repository(
        &self,
        options: repository::Options,
        server: Option<Client>,
    ) -> Result<Repository, Error> {
        if server.is_some() && options.paths.is_empty() && options.values.is_empty() {
            return Ok(Repository::of_source(Source { files: None, server }));
        }
        Ok(Repository::read(options, server, &self.render_bar())?)
    }

    /// Runs `check` and shows its report. With `--apply` or `--write`, makes the fixes and checks again.
    pub(super) async fn conclude_repository(
        &self,
        repository: &Repository,
        check: impl AsyncFn(&Repository) -> Result<ResolvedReport, Error>,
    ) -> Result<Exit, Error> {
        let global = &self.global;
        let has_folder = repository.inventory().is_some();
        if global.apply || (global.write && !has_folder) {
            let source = only_plain_source(repository, "--apply")?;
            let check_source = async |source: &Source| {
                let copy = Source { files: source.files.clone(), server: source.server.clone() };
                check(&repository.with_source(copy)).await
            };
            return self.conclude_resolved(source, check_source).await;
        }
        let mut resolved = check(repository).await?;
        if global.write && repository.write_fixes(&resolved, &self.ui, &self.render_bar()) {
            resolved = check(&repository.read_again(&self.render_bar())?).await?;
        }
        if let Some(object) = resolved.remediation.conflict()
            && matches!(global.output, Output::Yaml | Output::Patch)
        {
            let cause = format!(
                "-o yaml and -o patch print the fixes of one cluster, and {object} has a different \
                 fix in each of several environments"
            );
            return Err(Error::new(cause).hint("Name one environment's folder with -f."));
        }
        // The process ends next, and freeing a large report would only delay that.
        Ok(self.print(&std::mem::ManuallyDrop::new(resolved)))
    }
}

/// The repository's objects, for a `flag` that takes them to be meant for a given cluster.
pub(super) fn only_plain_source<'a>(
    repository: &'a Repository,
    flag: &str,
) -> Result<&'a Source, Error> {
    repository.only_plain_source().ok_or_else(|| {
        let cause = format!(
            "{flag} takes one set of manifests, and -f holds several environments, a kustomization \
             to build or a chart"
        );
        Error::new(cause).hint("Name one environment's folder, or render it and pipe it to -f -.")
    })
}

impl From<repository::Error> for Error {
    fn from(error: repository::Error) -> Self {
        match error {
            repository::Error::Input(error) => error.into(),
            other => Self::new(other),
        }
    }
}
