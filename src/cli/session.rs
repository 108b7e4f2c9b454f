//! What every subcommand does around its own judgement: open the source, show the report, apply it.

use std::path::Path;
use std::sync::Arc;

use super::Error;
use super::global::{Global, Output};
use super::interrupt::{Interrupt, InterruptGuard};
use crate::cluster::connect::{self, ConnectError, Notice, Terminal};
use crate::cluster::{Client, Source};
use crate::fix::apply::{self, Outcome};
use crate::fix::{self, ResolvedReport};
use crate::manifest::{self, Manifests};
use crate::render::{self, text::Fixes};
use crate::report::{Connection, Exit, FailurePolicy, Report};
use crate::ui::{Interrupted, Stream, Ui};
use crate::words;

/// One run of the plugin: its shared flags, its terminal and its signals.
pub struct Session {
    pub global: Global,
    pub policy: FailurePolicy,
    pub ui: Ui,
    pub connection: Connection,
    pub(super) interrupt: Interrupt,
}

impl Session {
    pub(super) fn start(global: Global, arguments: Vec<String>) -> Self {
        let ui = Ui::detect(global.verbose.is_some_and(|level| level > 0));
        let policy = FailurePolicy { allow: global.allow.clone(), strict: global.strict };
        let connection = Connection { flags: global.connect_options().flags(), arguments };
        Self { interrupt: Interrupt::listen(ui.clone()), global, policy, ui, connection }
    }

    pub(super) fn end(&self, exit: Exit) -> ! {
        super::interrupt::leave(&self.ui, exit)
    }

    /// Until the guard is dropped, Ctrl-C and SIGTERM wake it and do not end the process.
    pub fn guard_interrupts(&self) -> InterruptGuard {
        self.interrupt.guard()
    }

    /// The files of `-f`, the cluster, or both. With `--offline` alone it holds no object.
    pub async fn source(&self) -> Result<Source, Error> {
        let global = &self.global;
        let mut source = Source { files: None, server: self.server().await? };
        if source.server.is_none() || !global.files.is_empty() {
            source.files = Some(Manifests::read(
                &manifest::expand(&global.files, global.recursive)?,
                self.namespace(&source),
            )?);
        }
        Ok(source)
    }

    /// The cluster, unless the run is offline.
    pub(super) async fn server(&self) -> Result<Option<Client>, Error> {
        let global = &self.global;
        let offline = global.is_offline();
        if global.apply && offline {
            let cause = "--apply changes a cluster, and -f or --offline contacts none";
            return Err(
                Error::new(cause).hint("With -f, add --live. Or print the fixes with -o yaml.")
            );
        }
        if global.apply && !global.yes && !self.ui.is_interactive() {
            let cause = "--apply asks before it writes, and there is no terminal";
            return Err(Error::new(cause).hint("Add --yes, or print the fixes with -o yaml."));
        }
        if offline {
            return Ok(None);
        }
        Ok(Some(connect(&self.ui, &global.connect_options()).await?))
    }

    /// The namespace of `-n`, or else the context's, or else `default`.
    pub fn namespace<'a>(&'a self, source: &'a Source) -> &'a str {
        self.global.namespace.as_deref().unwrap_or(source.default_namespace())
    }

    /// Runs `check` and shows its report. With `--apply` or `--write`, makes the fixes and checks
    /// again. It respects the allow annotation, so it is not for a run that drains.
    pub async fn conclude(
        &self,
        source: &Source,
        check: impl AsyncFn(&Source) -> Result<Report, Error>,
    ) -> Result<Exit, Error> {
        let check = async |source: &Source| self.resolve_check(source, check(source).await?).await;
        self.conclude_resolved(source, check).await
    }

    /// [`Self::conclude`], for a check that resolves its own report.
    pub(super) async fn conclude_resolved(
        &self,
        source: &Source,
        check: impl AsyncFn(&Source) -> Result<ResolvedReport, Error>,
    ) -> Result<Exit, Error> {
        match (&source.server, &source.files) {
            (Some(server), _) if self.global.apply => self.apply(source, server, check).await,
            (_, Some(files)) if self.global.write => {
                Ok(self.print(&fix::write::run(source, files, &self.ui, check).await?))
            }
            _ => {
                // The process ends next, and freeing a large report would only delay that.
                let resolved = std::mem::ManuallyDrop::new(check(source).await?);
                Ok(self.print(&resolved))
            }
        }
    }

    async fn apply(
        &self,
        source: &Source,
        server: &Client,
        check: impl AsyncFn(&Source) -> Result<ResolvedReport, Error>,
    ) -> Result<Exit, Error> {
        let Global { yes: is_confirmed, rollout_timeout, output, .. } = self.global;
        let options = apply::Options { is_confirmed, rollout_timeout };
        let (exit, remark) = match apply::run(source, server, options, &self.ui, check).await? {
            Outcome::Applied(resolved) => return Ok(self.print(&resolved)),
            Outcome::Interrupted => return Err(Interrupted.into()),
            Outcome::NothingToApply(resolved) => (self.print(&resolved), "Nothing to apply."),
            // As text, the findings have just been shown.
            Outcome::Declined(resolved) if output == Output::Text => {
                (resolved.exit(), "Nothing was changed.")
            }
            Outcome::Declined(resolved) => (self.print(&resolved), "Nothing was changed."),
        };
        self.ui.status(remark);
        Ok(exit)
    }

    /// Prints the report in the format of `-o`.
    pub async fn show(&self, source: &Source, report: Report) -> Result<Exit, Error> {
        Ok(self.print(&self.resolve(source, report).await?))
    }

    /// Prints the report as text, whatever `-o` says, for a command that has more to do.
    pub async fn preview(
        &self,
        source: &Source,
        report: Report,
        stream: Stream,
    ) -> Result<Exit, Error> {
        let resolved = self.resolve(source, report).await?;
        self.ui.report(stream, &resolved, Fixes::Shown);
        Ok(resolved.exit())
    }

    /// Resolves the report of a run that drains nothing, which respects the allow annotation.
    pub(super) async fn resolve_check(
        &self,
        source: &Source,
        mut report: Report,
    ) -> Result<ResolvedReport, Error> {
        fix::accept_annotated(source, &mut report, &self.policy).await;
        self.resolve(source, report).await
    }

    async fn resolve(&self, source: &Source, report: Report) -> Result<ResolvedReport, Error> {
        Ok(ResolvedReport::new(source, report, self.policy.clone(), self.connection.clone())
            .await?)
    }

    pub(super) fn print(&self, resolved: &ResolvedReport) -> Exit {
        let ui = &self.ui;
        match self.global.output {
            Output::Text => ui.report(Stream::Stdout, resolved, Fixes::Shown),
            Output::Json => render::json::report(resolved, |part| ui.document(part)),
            Output::Yaml => self.print_fixes(resolved, &render::yaml::fixes(resolved)),
            Output::Sarif => ui.document(&render::sarif::report(resolved)),
            Output::Junit => ui.document(&render::junit::report(resolved)),
            Output::Markdown => ui.document(&render::markdown::report(resolved)),
            Output::Html => ui.document(&render::html::report(resolved, &self.provenance())),
            Output::Patch => self.print_patches(resolved),
        }
        resolved.exit()
    }

    fn provenance(&self) -> render::html::Provenance {
        let inputs = self.global.files.iter().map(|path| input_name(path)).collect();
        render::html::Provenance { inputs, made_at: jiff::Timestamp::now() }
    }

    fn print_patches(&self, resolved: &ResolvedReport) {
        let new_objects = render::patch::new_objects(resolved);
        if new_objects.is_empty() {
            return self.print_fixes(resolved, &render::patch::patches(resolved));
        }
        self.ui.report(Stream::Stderr, resolved, Fixes::Elsewhere);
        self.ui.document(&render::patch::patches(resolved));
        self.ui.warn(&format!(
            "a patch cannot create {}. -o yaml prints new objects, for the kustomization's resources",
            words::list(new_objects)
        ));
    }

    /// The fixes on stdout, and the findings on stderr.
    fn print_fixes(&self, resolved: &ResolvedReport, fixes: &str) {
        self.ui.report(Stream::Stderr, resolved, Fixes::Elsewhere);
        match (fixes, &resolved.report.findings[..]) {
            ("", []) => self.ui.status("Nothing to fix, so no YAML was printed."),
            ("", _) => self.ui.status("Nothing to fix with YAML, so none was printed."),
            _ => self.ui.document(fixes),
        }
    }
}

/// A path of `-f` as a reader elsewhere would know it: `.` becomes the name of the folder.
fn input_name(path: &Path) -> String {
    if path.file_name().is_none()
        && let Ok(folder) = path.canonicalize()
        && let Some(name) = folder.file_name()
    {
        return name.display().to_string();
    }
    manifest::name(path).to_string()
}

pub(super) async fn connect(ui: &Ui, options: &connect::Options) -> Result<Client, ConnectError> {
    let terminal = if ui.is_interactive() { Terminal::Interactive } else { Terminal::Absent };
    let ui = ui.clone();
    let observer = Arc::new(move |notice: Notice<'_>| match notice {
        Notice::Request(request) => ui.log(request),
        Notice::Warning(warning) => ui.warn(warning),
    });
    Client::connect(options, terminal, observer).await
}
