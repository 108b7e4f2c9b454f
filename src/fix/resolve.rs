//! From a report as the rules made it to one that can be shown and acted on.

use super::{Remediation, locate, originals};
use crate::cluster::{self, Client, Source};
use crate::report::{Connection, Exit, FailurePolicy, Finding, Report};

/// A report with `--allow` applied, its findings located, and its fixes turned into objects.
#[derive(Debug)]
pub struct ResolvedReport {
    pub report: Report,
    pub remediation: Remediation,
    pub policy: FailurePolicy,
    pub connection: Connection,
}

impl ResolvedReport {
    /// Resolves a report on `source`, from which the objects to be fixed are read.
    pub async fn new(
        source: &Source,
        mut report: Report,
        policy: FailurePolicy,
        connection: Connection,
    ) -> Result<Self, cluster::Error> {
        report.context = source.server.as_ref().and_then(Client::context).map(Into::into);
        report.apply_allowances(&policy);
        locate(&mut report.findings, source.files.as_ref());
        let mut remediation = Remediation::of_findings(&report.findings);
        originals::resolve(source, &mut remediation).await?;
        Ok(Self { report, remediation, policy, connection })
    }

    pub fn exit(&self) -> Exit {
        self.report.exit(&self.policy)
    }

    /// The first line of the text.
    pub fn verdict(&self) -> &str {
        let verdict = &self.report.verdict;
        if self.exit() == Exit::Ok { &verdict.ok } else { &verdict.failed }
    }

    /// The finding's hint, ending with its commands.
    pub fn hint(&self, finding: &Finding) -> Option<String> {
        finding.full_hint(&self.connection)
    }
}
