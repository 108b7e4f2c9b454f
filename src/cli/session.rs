//! What every subcommand does around its own judgement: open the source, show the report, apply it.

use super::global::{Global, Output};
use super::interrupt::{Claim, Interrupt};
use super::{Error, originals};
use crate::cluster::files::{self, Files};
use crate::cluster::{Source, connect};
use crate::report::{Exit, Policy, Remediation, Report};
use crate::ui::{Stream, Ui};

pub struct Session {
    pub global: Global,
    pub policy: Policy,
    pub ui: Ui,
    interrupt: Interrupt,
}

impl Session {
    pub(super) fn start(global: Global) -> Self {
        let ui = Ui::detect(global.verbose.is_some_and(|level| level > 0));
        let policy = Policy { allow: global.allow.clone(), strict: global.strict };
        Self { interrupt: Interrupt::listen(ui.clone()), global, policy, ui }
    }

    pub(super) fn end(&self, exit: Exit) -> ! {
        super::interrupt::leave(&self.ui, exit)
    }

    /// Until the claim is dropped, Ctrl-C and SIGTERM wake it and do not end the process.
    pub fn claim_interrupts(&self) -> Claim {
        self.interrupt.claim()
    }

    /// The files of `-f`, the cluster, or both. With `--offline` alone it holds no object.
    pub async fn source(&self) -> Result<Source, Error> {
        let global = &self.global;
        let offline = global.offline || !(global.files.is_empty() || global.live);
        let options = connect::Options {
            kubeconfig: global.kubeconfig.clone(),
            context: global.context.clone(),
            namespace: global.namespace.clone(),
        };
        let server = if offline { None } else { Some(connect::connect(&options).await?) };
        let mut source = Source { files: None, server };
        if offline || !global.files.is_empty() {
            source.files = Some(Files::read(
                &files::expand(&global.files, global.recursive)?,
                self.namespace(&source),
            )?);
        }
        Ok(source)
    }

    /// That of `-n`, else the context's, else `default`.
    pub fn namespace<'a>(&'a self, source: &'a Source) -> &'a str {
        let of_context = source.server.as_ref().map(|server| server.default_namespace());
        self.global.namespace.as_deref().or(of_context).unwrap_or("default")
    }

    /// Runs `check` and shows its report. With `--apply`, applies the remediation and checks again.
    pub async fn conclude(
        &self,
        source: &Source,
        check: impl AsyncFn(&Source) -> Result<Report, Error>,
    ) -> Result<Exit, Error> {
        let report = check(source).await?;
        self.show(source, report).await
    }

    /// Prints the report in the format of `-o`.
    pub async fn show(&self, source: &Source, mut report: Report) -> Result<Exit, Error> {
        report.settle(&self.policy);
        let remediation = self.remediation(source, &report).await?;
        Ok(self.print(&report, &remediation))
    }

    /// Prints the report as text, whatever `-o` says, for a command that has more to do.
    pub async fn preview(
        &self,
        source: &Source,
        mut report: Report,
        stream: Stream,
    ) -> Result<Exit, Error> {
        report.settle(&self.policy);
        let exit = report.exit(&self.policy);
        self.ui.report(stream, &report, exit, &self.remediation(source, &report).await?);
        Ok(exit)
    }

    async fn remediation(&self, source: &Source, report: &Report) -> Result<Remediation, Error> {
        let mut remediation = Remediation::of_findings(&report.findings);
        originals::resolve(self, source, &mut remediation).await?;
        Ok(remediation)
    }

    fn print(&self, report: &Report, remediation: &Remediation) -> Exit {
        let (ui, exit) = (&self.ui, report.exit(&self.policy));
        match self.global.output {
            Output::Text => ui.report(Stream::Stdout, report, exit, remediation),
            Output::Json => ui.json(&report.to_json(exit, remediation)),
            Output::Yaml => {
                ui.report_beside_yaml(report, exit, remediation);
                let objects = remediation.objects();
                match (objects.is_empty(), report.findings.is_empty()) {
                    (false, _) => ui.yaml(objects),
                    (true, true) => ui.status("Nothing to fix, so no YAML was printed."),
                    (true, false) => ui.status("Nothing to fix with YAML, so none was printed."),
                }
            }
        }
        exit
    }
}
