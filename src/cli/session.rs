//! What every subcommand does around its own judgement: open the source, show the report, apply it.

use serde_json::json;

use super::Error;
use super::global::Global;
use crate::cluster::files::Files;
use crate::cluster::{Source, connect};
use crate::report::{Exit, Policy, Report};
use crate::ui::Ui;

pub struct Session {
    pub global: Global,
    pub policy: Policy,
    pub ui: Ui,
}

impl Session {
    pub(super) fn new(global: Global, ui: Ui) -> Self {
        let policy = Policy { allow: global.allow.clone(), strict: global.strict };
        Self { global, policy, ui }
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
            source.files = Some(Files::read(&global.files, self.namespace(&source))?);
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
    pub async fn show(&self, _source: &Source, mut report: Report) -> Result<Exit, Error> {
        report.settle(&self.policy);
        let exit = report.exit(&self.policy);
        let findings = report.findings.iter().map(|finding| {
            json!({"id": finding.id.name, "severity": finding.severity, "object": finding.object,
                   "message": finding.message, "hint": finding.hint})
        });
        let mut json = json!({"schemaVersion": 1, "command": report.command, "ok": exit == Exit::Ok,
                              "findings": findings.collect::<Vec<_>>()});
        for (key, value) in report.json {
            json[key] = value;
        }
        self.ui.result(&format!("{json:#}"));
        Ok(exit)
    }
}
