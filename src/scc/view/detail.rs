//! The table of workloads, and their entries in the JSON report. Each is built only on demand.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

use crate::psa::FieldError;
use crate::report::{Block, Cell, Detail, Table, Tone};
use crate::scc::checks::{Status, VersionResult, WorkloadResult};
use crate::scc::openshift_version::OpenShiftVersion;
use crate::scc::snapshot::Workload;

/// What the report of `scc-fit` holds besides its findings.
#[derive(Debug)]
pub(crate) struct WorkloadDetail {
    pub versions: Vec<OpenShiftVersion>,
    pub workloads: Vec<Workload>,
    /// One for each of `workloads`.
    pub results: Vec<WorkloadResult>,
    pub assumptions: Vec<String>,
}

impl Detail for WorkloadDetail {
    fn body(&self) -> Cow<'_, [Block]> {
        if self.workloads.is_empty() {
            return Cow::Borrowed(&[]);
        }
        let mut header = vec![String::from("NAMESPACE"), String::from("WORKLOAD")];
        match &self.versions[..] {
            [_] => header.push("SCC".into()),
            versions => header.extend(versions.iter().map(OpenShiftVersion::to_string)),
        }
        header.push("POD SECURITY".into());
        let mut table = Table::new(header);
        for (workload, result) in self.workloads.iter().zip(&self.results) {
            table.rows.push(table_row(workload, result));
        }
        Cow::Owned(vec![Block::Table(table)])
    }

    fn json(&self) -> Cow<'_, Map<String, Value>> {
        let versions = self.versions.iter().map(OpenShiftVersion::to_string).collect();
        let workloads = self
            .workloads
            .iter()
            .zip(&self.results)
            .map(|(workload, result)| workload_json(workload, result, &self.versions))
            .collect();
        let mut keys = Map::new();
        keys.insert("openshiftVersions".into(), versions);
        keys.insert("assumptions".into(), self.assumptions.clone().into());
        keys.insert("workloads".into(), workloads);
        Cow::Owned(keys)
    }
}

fn table_row(Workload { kind, metadata, .. }: &Workload, result: &WorkloadResult) -> Vec<Cell> {
    let mut row = vec![
        Tone::Plain.cell(metadata.namespace.as_str()),
        Tone::Plain.cell(format!("{}/{}", kind.name.to_lowercase(), metadata.name)),
    ];
    for VersionResult { status, .. } in &result.by_version {
        row.push(match status {
            Status::Admitted(scc) => Tone::Good.cell(scc.as_str()),
            Status::Exempt(_) => Tone::Dim.cell("exempt"),
            Status::Unknown => Tone::Caution.cell("unknown"),
            Status::Refused => Tone::Bad.cell("refused"),
        });
    }
    let level = result.pod_security_level;
    if result.passes_pod_security {
        row.push(Tone::Plain.cell(level.to_string()));
    } else {
        row.push(Tone::Bad.cell(format!("{level}, refused")));
    }
    row
}

/// One entry of the key `workloads`. With several versions, its own verdict is that of the oldest
/// version that refuses, or else of the newest.
fn workload_json(
    workload: &Workload,
    result: &WorkloadResult,
    versions: &[OpenShiftVersion],
) -> Value {
    let oldest_refusal = result.by_version.iter().find(|verdict| !verdict.admits());
    let mut entry = verdict_json(workload, oldest_refusal.or(result.by_version.last()));
    entry["kind"] = json!(workload.kind.name);
    entry["namespace"] = json!(workload.metadata.namespace);
    entry["name"] = json!(workload.metadata.name);
    entry["podSpec"] = workload.root.spec_path().to_string().into();
    entry["serviceAccount"] = workload.pod.service_account().into();
    entry["podSecurityLevel"] = json!(result.pod_security_level);
    if versions.len() > 1 {
        for (version, verdict) in versions.iter().zip(&result.by_version) {
            entry["byVersion"][version.to_string()] = verdict_json(workload, Some(verdict));
        }
    }
    entry
}

/// The keys that give one version's verdict. On a cluster without SCCs there is no verdict.
fn verdict_json(workload: &Workload, verdict: Option<&VersionResult>) -> Value {
    let mut entry = json!({"admittedBy": null, "exempt": false, "exemptBy": null, "refusals": {}});
    let Some(VersionResult { status, refusals }) = verdict else { return entry };
    match status {
        Status::Admitted(scc) => entry["admittedBy"] = json!(scc),
        Status::Exempt(exemption) => {
            entry["exempt"] = json!(true);
            entry["exemptBy"] = json!(exemption);
        }
        Status::Refused | Status::Unknown => {}
    }
    let error_json = |error: &FieldError| {
        let field = workload.path(&error.field).to_string();
        json!({"field": field, "message": error.message})
    };
    for (scc, errors) in refusals {
        entry["refusals"][scc.as_str()] = errors.iter().map(error_json).collect();
    }
    entry
}
