//! The table of workloads, and their entries in the JSON report. Each is built on demand.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

use crate::k8s::Str;
use crate::psa::field::FieldError;
use crate::psa::standards::Level;
use crate::report::{Block, Cell, Detail, Table, Tone};
use crate::scc::admission::{AdmissionResult, Exemption, Outcome};
use crate::scc::checks::context::{Assessment, CheckContext};
use crate::scc::openshift_version::OpenShiftVersion;
use crate::scc::snapshot::workload::Workload;

#[derive(Debug)]
pub struct WorkloadDetail {
    pub releases: Vec<OpenShiftVersion>,
    pub workloads: Vec<Workload>,
    /// One for each workload.
    pub entries: Vec<Entry>,
    pub assumptions: Vec<String>,
}

/// What became of one workload.
#[derive(Debug)]
pub struct Entry {
    /// One for each release.
    results: Vec<ReleaseResult>,
    level: Level,
    meets_enforced: bool,
}

#[derive(Debug)]
struct ReleaseResult {
    status: Status,
    /// By SCC, for those that refuse.
    refusals: Vec<(Str, Vec<FieldError>)>,
}

#[derive(Debug, PartialEq, Eq)]
enum Status {
    Admitted(Str),
    Exempt(Exemption),
    Refused,
    /// Refused, unless something that could not be read admits it.
    Unknown,
}

impl Entry {
    /// `is_certain` tells whether a refusal by the SCCs is beyond doubt.
    pub fn new(
        context: &CheckContext<'_>,
        assessment: Assessment<'_>,
        is_certain: bool,
        meets_enforced: bool,
    ) -> Self {
        let version = context.version(assessment.admissions.last());
        let results = assessment.results.into_iter().map(|it| ReleaseResult::new(it, is_certain));
        let level = Level::met_by(&assessment.workload.pod, version);
        Self { results: results.collect(), level, meets_enforced }
    }

    pub fn is_refused(&self) -> bool {
        !self.meets_enforced || self.results.iter().any(|it| it.status == Status::Refused)
    }

    pub fn may_be_refused(&self) -> bool {
        self.results.iter().any(|it| it.status == Status::Unknown)
    }

    /// For the release at this position.
    pub fn is_refused_on(&self, position: usize) -> bool {
        !self.meets_enforced || self.results.get(position).is_some_and(|it| !it.admits())
    }

    fn row(&self, Workload { kind, metadata, .. }: &Workload) -> Vec<Cell> {
        let mut row = vec![
            Tone::Plain.cell(&*metadata.namespace),
            Tone::Plain.cell(format!("{}/{}", kind.name.to_lowercase(), metadata.name)),
        ];
        row.extend(self.results.iter().map(|result| match &result.status {
            Status::Admitted(scc) => Tone::Good.cell(&**scc),
            Status::Exempt(_) => Tone::Dim.cell("exempt"),
            Status::Unknown => Tone::Caution.cell("unknown"),
            Status::Refused => Tone::Bad.cell("refused"),
        }));
        row.push(match self.meets_enforced {
            true => Tone::Plain.cell(self.level.to_string()),
            false => Tone::Bad.cell(format!("{}, refused", self.level)),
        });
        row
    }

    /// With several releases, the oldest that refuses speaks for them, or else the newest.
    fn json(&self, workload: &Workload, releases: &[OpenShiftVersion]) -> Value {
        let Workload { kind, metadata, root, pod, .. } = workload;
        let worst = self.results.iter().find(|it| !it.admits()).or(self.results.last());
        let mut entry = result_json(workload, worst);
        entry.extend([
            ("kind".into(), json!(kind.name)),
            ("namespace".into(), json!(metadata.namespace)),
            ("name".into(), json!(metadata.name)),
            ("podSpec".into(), root.spec().to_string().into()),
            ("serviceAccount".into(), pod.service_account().into()),
            ("podSecurityLevel".into(), json!(self.level)),
        ]);
        if releases.len() > 1 {
            let each = (releases.iter().zip(&self.results))
                .map(|(release, it)| (release.to_string(), result_json(workload, Some(it))));
            entry.insert("byVersion".into(), each.collect());
        }
        entry.into()
    }
}

impl ReleaseResult {
    fn new(result: AdmissionResult<'_>, is_certain: bool) -> Self {
        let status = match result.outcome {
            Outcome::Admitted(scc) => Status::Admitted(scc.name.clone()),
            Outcome::Exempt(exemption) => Status::Exempt(exemption),
            _ if result.refuses() && !is_certain => Status::Unknown,
            _ => Status::Refused,
        };
        let refusing = result.validations.into_iter().filter(|(_, errors)| !errors.is_empty());
        Self { status, refusals: refusing.map(|(scc, it)| (scc.name.clone(), it)).collect() }
    }

    fn admits(&self) -> bool {
        matches!(self.status, Status::Admitted(_) | Status::Exempt(_))
    }
}

fn result_json(workload: &Workload, result: Option<&ReleaseResult>) -> Map<String, Value> {
    let error = |it: &FieldError| json!({"field": workload.path(&it.field).to_string(), "message": it.message});
    let refusals = (result.into_iter().flat_map(|it| &it.refusals))
        .map(|(scc, errors)| (scc.to_string(), errors.iter().map(error).collect::<Value>()));
    let (admitted_by, exemption) = match result.map(|it| &it.status) {
        Some(Status::Admitted(scc)) => (Some(scc), None),
        Some(Status::Exempt(exemption)) => (None, Some(exemption)),
        _ => (None, None),
    };
    Map::from_iter([
        ("admittedBy".into(), json!(admitted_by)),
        ("exempt".into(), exemption.is_some().into()),
        ("exemptBy".into(), json!(exemption)),
        ("refusals".into(), refusals.collect()),
    ])
}

impl Detail for WorkloadDetail {
    fn body(&self) -> Cow<'_, [Block]> {
        let releases = self.releases.iter().map(|release| match self.releases.len() {
            1 => "SCC".into(),
            _ => release.to_string(),
        });
        let header = ["NAMESPACE".into(), "WORKLOAD".into()].into_iter().chain(releases);
        let mut table = Table::new(header.chain(["POD SECURITY".into()]));
        table.rows.extend(self.entries.iter().zip(&self.workloads).map(|(it, of)| it.row(of)));
        Vec::from_iter((!table.rows.is_empty()).then_some(Block::Table(table))).into()
    }

    fn json(&self) -> Cow<'_, Map<String, Value>> {
        let entries = self.entries.iter().zip(&self.workloads);
        Cow::Owned(Map::from_iter([
            (
                "openshiftVersions".into(),
                self.releases.iter().map(OpenShiftVersion::to_string).collect(),
            ),
            ("assumptions".into(), self.assumptions.clone().into()),
            ("workloads".into(), entries.map(|(it, of)| it.json(of, &self.releases)).collect()),
        ]))
    }
}
