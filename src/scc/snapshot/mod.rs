//! Reads what admission depends on: workloads, namespaces, SCCs and who may use them.

mod chart;
mod constraint;
mod custom_resource;
mod default_sccs;
mod hook;
mod namespace;
mod olm_bundle;
mod platform;
mod reported_refusal;
mod selection;
mod workload;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::defect::{Defect, DefectKind};
use super::error::Error;
use super::openshift_version::OpenShiftVersion;
use super::options::Options;
use crate::authz::{Accounts, Evaluator};
use crate::cluster::{self, Client, Gap, Request, Source};
use crate::concurrent::try_join_all;
use crate::k8s::{Kind, ListOptions, Meta, ObjectRef, PartialObjectMeta, Str};
use crate::psa::TOKEN_VOLUME;
use crate::psa::standards::Version;
use crate::words;
use chart::Chart;
pub(crate) use chart::ChartObject;
pub use constraint::Scc;
pub use constraint::SccObject;
pub(crate) use constraint::{GroupRule, LabelRule, UserRule, Volumes};
pub use default_sccs::default_sccs;
pub(crate) use default_sccs::{cluster_role_name, common_volume_types};
pub(crate) use hook::{HOOK_DELETE_POLICY, HOOK_EVENTS, HOOK_WEIGHT};
pub(crate) use namespace::{Namespace, NamespaceRanges};
use platform::SccSource;
pub(crate) use platform::{Access, BrokenScc, Platform, use_permission};
pub(crate) use reported_refusal::ReportedRefusal;
use selection::Selection;
pub(crate) use selection::{AccountUser, AccountUsers};
pub(crate) use workload::{Account, Unjudged, Workload};

/// From this many namespaces on, they are listed and not read one by one.
const MANY_NAMESPACES: usize = 8;

/// Everything that one run has read from the server or the files.
#[derive(Debug, Default)]
pub(crate) struct Snapshot {
    pub workloads: Selection,
    /// The namespace of every judged workload, by name.
    pub namespaces: BTreeMap<Str, Namespace>,
    /// One for each version of OpenShift, the oldest first. Empty on a cluster without SCCs,
    /// unless the user asked about a version.
    pub platforms: Vec<Platform>,
    pub chart: Chart,
    pub evaluator: Evaluator,
    pub accounts: Accounts,
    /// The platforms as a workload finds them that lacks some of the chart's objects, because of
    /// when Helm creates and deletes hooks. The key is the indexes of those objects.
    platforms_of_hooks: BTreeMap<Vec<usize>, Vec<Platform>>,
    pub cluster_type: ClusterType,
    /// Whether the workloads were listed on a server, which leaves out custom resources.
    pub omits_custom_resources: bool,
    /// The server's version of Kubernetes, unless the user asked about versions of OpenShift.
    pub server_version: Option<Version>,
    /// Why the SCCs of an OpenShift cluster could not be listed.
    pub unread_sccs: Option<Gap>,
    pub unread_namespaces: Vec<(Str, Gap)>,
}

/// Whether there is a server, and whether it has SCCs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ClusterType {
    #[default]
    Offline,
    OpenShift,
    /// A cluster that serves no SCCs.
    Kubernetes,
}

/// Reads the workloads that the options select, and all that their admission depends on.
pub(crate) async fn gather(source: &Source, options: &Options) -> Result<Snapshot, Error> {
    let (cluster_type, server_version) = match &source.server {
        Some(server) => identify_cluster(server).await.map_err(cluster::Error::from)?,
        None => (ClusterType::Offline, None),
    };
    let mut snapshot = Snapshot {
        workloads: Selection::gather(source, options).await?,
        omits_custom_resources: source.files.is_none() && options.targets.is_empty(),
        cluster_type,
        ..Snapshot::default()
    };
    if options.openshift_versions.is_empty() {
        snapshot.server_version = server_version;
    }
    if cluster_type != ClusterType::Kubernetes {
        snapshot.workloads.read_events(source, options).await?;
    }
    if snapshot.workloads.is_empty() {
        confirm_no_workloads(source, options, &snapshot.workloads).await?;
        return Ok(snapshot);
    }
    snapshot.read_namespaces(source, options).await?;

    let versions = snapshot.versions_to_judge(options);
    if versions.is_empty() {
        return Ok(snapshot);
    }
    if let Some(files) = &source.files
        && options.only_sccs.is_empty()
    {
        snapshot.chart =
            Chart::read(files, &snapshot.workloads.judged).map_err(cluster::Error::from)?;
    }
    let (platforms, evaluator) = snapshot.read_platforms(source, options, &versions).await?;
    snapshot.platforms = platforms;
    snapshot.evaluator = evaluator;
    snapshot.read_platforms_of_hooks(source, options, &versions).await?;
    let namespaces = snapshot.namespaces.keys().map(Str::as_str).collect();
    snapshot.accounts = Accounts::gather(source, &namespaces).await?;
    Ok(snapshot)
}

/// Whether the server is OpenShift, and its version of Kubernetes.
async fn identify_cluster(
    server: &Client,
) -> Result<(ClusterType, Option<Version>), cluster::ApiError> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct VersionInfo {
        git_version: Str,
    }

    let request = Request::get("/version");
    let (groups, version) = futures::try_join!(
        cluster::Discovery::of(server).groups(),
        server.read_as::<VersionInfo>(&request)
    )?;
    let has_sccs = groups.contains_key(&Kind::SCC.group);
    let cluster_type = if has_sccs { ClusterType::OpenShift } else { ClusterType::Kubernetes };
    Ok((cluster_type, Version::parse(&version.git_version)))
}

/// Fails if no workload was found only because a list was forbidden or the namespace is misspelt.
async fn confirm_no_workloads(
    source: &Source,
    options: &Options,
    workloads: &Selection,
) -> Result<(), Error> {
    if source.files.is_some() {
        return Ok(());
    }
    if let Some(gap) = workloads.gaps.first() {
        return Err(Error::Unread(gap.clone()));
    }
    let namespace = options.namespace(source);
    match source.get::<PartialObjectMeta>(&Kind::NAMESPACE, "", namespace).await? {
        Ok(None) if !options.all_namespaces => Err(Error::NoNamespace(namespace.into())),
        _ => Ok(()),
    }
}

/// Fails for a malformed object in the files, which is bad input. On a server it is a finding.
fn reject_malformed_input(
    source: &Source,
    kind: &Kind,
    name: &str,
    defect: &Defect,
) -> Result<(), Error> {
    if defect.kind == DefectKind::Malformed && source.is_from_file(kind, "", name) {
        return Err(Error::Malformed(ObjectRef::of(kind, "", name).into(), defect.clone()));
    }
    Ok(())
}

impl Snapshot {
    /// The platforms as they are when the workload's first pod is created.
    pub(crate) fn platforms_for(&self, workload: &Workload) -> &[Platform] {
        self.platforms_of_hooks.get(&self.chart.absent_for(workload)).unwrap_or(&self.platforms)
    }

    /// The versions of OpenShift to judge by, in order. Empty if only Pod Security is judged.
    fn versions_to_judge(&self, options: &Options) -> Vec<OpenShiftVersion> {
        if !options.openshift_versions.is_empty() {
            let is_asked =
                |version: &OpenShiftVersion| options.openshift_versions.contains(version);
            return OpenShiftVersion::all().filter(is_asked).collect();
        }
        if self.cluster_type == ClusterType::Kubernetes && options.only_sccs.is_empty() {
            return Vec::new();
        }
        vec![self.server_version.map_or(OpenShiftVersion::NEWEST, OpenShiftVersion::built_on)]
    }

    /// Reads the namespace of each judged workload. One that is absent gets assumed ID ranges.
    async fn read_namespaces(&mut self, source: &Source, options: &Options) -> Result<(), Error> {
        let kind = Kind::NAMESPACE;
        let names = self.workloads.namespaces();
        let mut listed = BTreeMap::new();
        if names.len() >= MANY_NAMESPACES {
            let take = |PartialObjectMeta { metadata }| {
                listed.insert(metadata.name.clone(), metadata);
            };
            // If the list is forbidden, each namespace is read alone below.
            let _ignored_gap = source.each(&kind, &ListOptions::all(), take).await?;
        }
        let read_one = async |name: &Str| match listed.get(name) {
            Some(metadata) => Ok(Ok(Some(PartialObjectMeta { metadata: metadata.clone() }))),
            None => source.get::<PartialObjectMeta>(&kind, "", name).await,
        };
        let replies = try_join_all(names.iter().map(read_one)).await?;

        for (name, reply) in names.iter().zip(replies) {
            if let Err(gap @ Gap::Forbidden { .. }) = &reply {
                self.unread_namespaces.push((name.clone(), gap.clone()));
            }
            let metadata = match reply {
                Ok(Some(object)) => object.metadata,
                _ => Meta { name: name.clone(), ..Meta::default() },
            };
            let namespace = Namespace::new(metadata, options.uid_range);
            if let Some(defect) = &namespace.defect {
                reject_malformed_input(source, &kind, name, defect)?;
            }
            self.namespaces.insert(name.clone(), namespace);
        }
        Ok(())
    }

    /// Reads the platforms again for each set of the chart's objects that some workload lacks.
    async fn read_platforms_of_hooks(
        &mut self,
        source: &Source,
        options: &Options,
        versions: &[OpenShiftVersion],
    ) -> Result<(), Error> {
        let missing_sets: BTreeSet<_> =
            self.workloads.judged.iter().map(|workload| self.chart.absent_for(workload)).collect();
        for missing in missing_sets {
            if missing.is_empty() {
                continue;
            }
            let files = Some(self.chart.without(&missing));
            let source = Source { files, server: source.server.clone() };
            let (platforms, _) = self.read_platforms(&source, options, versions).await?;
            self.platforms_of_hooks.insert(missing, platforms);
        }
        Ok(())
    }

    /// Reads the SCCs and who may use them, for each version. Also returns the RBAC that was read.
    async fn read_platforms(
        &mut self,
        source: &Source,
        options: &Options,
        versions: &[OpenShiftVersion],
    ) -> Result<(Vec<Platform>, Evaluator), Error> {
        let (sccs, broken_sccs) = self.read_sccs(source).await?;
        // Whether an account mounts its token matters only to an SCC that refuses the volume.
        if sccs.iter().any(|scc| !scc.volumes.allow(&TOKEN_VOLUME)) {
            self.read_token_automount(source).await?;
        }
        let judges_cluster_as_it_is = self.cluster_type == ClusterType::OpenShift
            && self.unread_sccs.is_none()
            && options.openshift_versions.is_empty();
        let scc_source =
            if judges_cluster_as_it_is { SccSource::ClusterOnly } else { SccSource::WithDefaults };
        let mut platforms: Vec<_> = versions
            .iter()
            .map(|&version| Platform::new(version, scc_source, &sccs, &broken_sccs))
            .collect();

        let mut accounts: BTreeSet<Account> =
            self.workloads.judged.iter().map(Workload::account).collect();
        // Whether a chart's SCC is unused also depends on the workloads that were not asked about.
        if sccs.iter().any(|scc| scc.is_from_chart) {
            accounts.extend(self.workloads.others.iter().map(Workload::account));
        }
        if !options.only_sccs.is_empty() {
            reject_unknown_sccs(&platforms, &options.only_sccs)?;
            for platform in &mut platforms {
                platform.grant_exactly(&options.only_sccs, &accounts);
            }
            return Ok((platforms, Evaluator::default()));
        }

        let namespaces: Vec<&str> = self.namespaces.keys().map(Str::as_str).collect();
        let mut evaluator = Evaluator::gather(source, &namespaces).await?;
        if let Some(files) = &source.files {
            evaluator.extend(&olm_bundle::roles_and_bindings(files).map_err(cluster::Error::from)?);
        }
        for platform in &mut platforms {
            platform
                .read_access(source, evaluator.clone(), &accounts, &self.chart.implied_namespaces)
                .await
                .map_err(cluster::Error::from)?;
        }
        Ok((platforms, evaluator))
    }

    /// The SCCs of the server and the files: the sound ones, and the broken ones.
    async fn read_sccs(&mut self, source: &Source) -> Result<(Vec<Scc>, Vec<BrokenScc>), Error> {
        let mut objects: Vec<SccObject> = Vec::new();
        let take = |object| objects.push(object);
        let listed = source.each(&Kind::SCC, &ListOptions::all(), take).await?;
        if self.cluster_type == ClusterType::OpenShift {
            self.unread_sccs = listed.err();
        }
        let mut sccs = Vec::new();
        let mut broken_sccs = Vec::new();
        for object in objects {
            let name = object.metadata.name.clone();
            let is_from_chart = object.metadata.uid.is_empty()
                && source.is_from_file(&Kind::SCC, "", &name)
                && !default_sccs::is_default_scc(&name);
            match Scc::try_from(object) {
                Ok(scc) => sccs.push(Scc { is_from_chart, ..scc }),
                Err(defect) => {
                    reject_malformed_input(source, &Kind::SCC, &name, &defect)?;
                    broken_sccs.push(BrokenScc { name, defect });
                }
            }
        }
        Ok((sccs, broken_sccs))
    }

    /// Marks the pods whose service account sets `automountServiceAccountToken: false`. An account
    /// that cannot be read is taken to mount its token.
    async fn read_token_automount(&mut self, source: &Source) -> Result<(), Error> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct ServiceAccount {
            metadata: Meta,
            automount_service_account_token: Option<bool>,
        }

        let mut withholding = BTreeSet::new();
        for namespace in self.namespaces.keys() {
            let take = |ServiceAccount { metadata, automount_service_account_token }| {
                if automount_service_account_token == Some(false) {
                    withholding
                        .insert(Account { namespace: metadata.namespace, name: metadata.name });
                }
            };
            let query = ListOptions::namespace(namespace);
            let _ignored_gap = source.each(&Kind::SERVICE_ACCOUNT, &query, take).await?;
        }
        for workload in &mut self.workloads.judged {
            if withholding.contains(&workload.account()) {
                workload.pod.account_withholds_token = true;
            }
        }
        Ok(())
    }
}

/// Fails if `--scc` names an SCC that none of the platforms has.
fn reject_unknown_sccs(platforms: &[Platform], names: &[Str]) -> Result<(), Error> {
    let mut known = BTreeSet::new();
    for platform in platforms {
        known.extend(platform.sccs.iter().map(|scc| scc.name.as_str()));
        known.extend(platform.broken_sccs.iter().map(|scc| scc.name.as_str()));
    }
    let Some(unknown) = names.iter().find(|name| !known.contains(name.as_str())) else {
        return Ok(());
    };
    let known: Vec<&str> = known.into_iter().collect();
    let hint = match words::nearest(unknown, &known) {
        Some(nearest) => format!("did you mean {nearest}?"),
        None => format!("known: {}", known.join(", ")),
    };
    Err(Error::UnknownScc(unknown.clone(), hint))
}
