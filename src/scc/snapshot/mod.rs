//! Reads what admission depends on: workloads, namespaces, SCCs and who may use them.

pub mod chart;
pub mod constraint;
pub mod custom_resource;
pub mod default_sccs;
pub mod hook;
pub mod namespace;
pub mod olm_bundle;
pub mod platform;
pub mod reported_refusal;
pub mod selection;
pub mod workload;

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use serde::Deserialize;

use crate::authz::{Accounts, Evaluator};
use crate::cluster::{self, Client, Gap, Request, Source};
use crate::k8s::{Kind, ListOptions, Meta, ObjectRef, PartialObjectMeta, Str};
use crate::psa::standards::Version;
use crate::psa::volume::TOKEN;
use crate::scc::error::Error;
use crate::scc::openshift_version::OpenShiftVersion;
use crate::scc::options::Options;
use crate::scc::snapshot::chart::Chart;
use crate::scc::snapshot::constraint::{Defect, DefectKind, Scc, SccObject};
use crate::scc::snapshot::default_sccs as bootstrap;
use crate::scc::snapshot::namespace::Project;
use crate::scc::snapshot::olm_bundle as bundle;
use crate::scc::snapshot::platform::{Account, Basis, Platform};
use crate::scc::snapshot::selection as workloads;
use crate::scc::snapshot::selection::Workloads;
use crate::scc::snapshot::workload::Workload;
use crate::words;

/// From this many namespaces on, they are listed and not read one by one.
const MANY_NAMESPACES: usize = 8;

/// Everything that is judged.
#[derive(Debug)]
pub struct Snapshot {
    pub workloads: Workloads,
    /// That of every judged workload.
    pub projects: BTreeMap<Str, Project>,
    /// Oldest first. Empty on a cluster without SCCs, unless a version was asked about.
    pub platforms: Vec<Platform>,
    pub chart: Chart,
    pub evaluator: Evaluator,
    pub accounts: Accounts,
    /// For each set of the chart's objects that some hook comes before, the platforms without them.
    before_chart: BTreeMap<Vec<usize>, Vec<Platform>>,
    pub cluster_type: ClusterType,
    /// Whether the workloads were listed on a server, which leaves out custom resources.
    pub lists_built_in_kinds: bool,
    /// That of the server, unless a version was asked about.
    pub version: Option<Version>,
    pub unread_sccs: Option<Gap>,
    pub unread_namespaces: Vec<(Str, Gap)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClusterType {
    Offline,
    OpenShift,
    /// A cluster that serves no SCCs.
    Kubernetes,
}

pub async fn gather(source: &Source, options: &Options) -> Result<Snapshot, Error> {
    let (cluster_type, served) = match &source.server {
        Some(server) => identify(server).await.map_err(cluster::Error::from)?,
        None => (ClusterType::Offline, None),
    };
    let mut snapshot = Snapshot {
        workloads: workloads::gather(source, options).await?,
        projects: BTreeMap::new(),
        platforms: Vec::new(),
        chart: Chart::default(),
        evaluator: Evaluator::default(),
        accounts: Accounts::default(),
        before_chart: BTreeMap::new(),
        lists_built_in_kinds: source.files.is_none() && options.targets.is_empty(),
        cluster_type,
        version: served.filter(|_| options.openshift_versions.is_empty()),
        unread_sccs: None,
        unread_namespaces: Vec::new(),
    };
    if cluster_type != ClusterType::Kubernetes {
        snapshot.workloads.read_events(source, options).await?;
    }
    if snapshot.workloads.is_empty() {
        return explain_absence(source, options, &snapshot.workloads).await.map(|()| snapshot);
    }
    snapshot.read_projects(source, options).await?;

    let mut releases = options.openshift_versions.clone();
    if releases.is_empty() && (cluster_type != ClusterType::Kubernetes || !options.only.is_empty())
    {
        releases.push(served.map_or(OpenShiftVersion::NEWEST, OpenShiftVersion::built_on));
    }
    releases.sort();
    releases.dedup();
    if !releases.is_empty() {
        if let Some(files) = source.files.as_ref().filter(|_| options.only.is_empty()) {
            snapshot.chart =
                Chart::read(files, &snapshot.workloads.judged).map_err(cluster::Error::from)?;
        }
        (snapshot.platforms, snapshot.evaluator) =
            snapshot.read_platforms(source, options, &releases).await?;
        snapshot.read_platforms_of_hooks(source, options, &releases).await?;
        let namespaces = snapshot.projects.keys().map(Str::as_str).collect();
        snapshot.accounts = Accounts::gather(source, &namespaces).await?;
    }
    Ok(snapshot)
}

async fn identify(server: &Client) -> Result<(ClusterType, Option<Version>), cluster::ApiError> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct VersionInfo {
        git_version: Str,
    }
    let call = Request::get("/version");
    let (groups, version) = futures::try_join!(
        crate::cluster::Discovery::of(server).groups(),
        server.read_as::<VersionInfo>(&call)
    )?;
    let cluster_type = if groups.contains_key(&Kind::SCC.group) {
        ClusterType::OpenShift
    } else {
        ClusterType::Kubernetes
    };
    Ok((cluster_type, Version::parse(&version.git_version)))
}

/// An empty namespace or input is an answer. A misspelt namespace or a refusal is not.
async fn explain_absence(
    source: &Source,
    options: &Options,
    workloads: &Workloads,
) -> Result<(), Error> {
    if source.files.is_some() {
        return Ok(());
    }
    if let Some(gap) = workloads.gaps.first() {
        return Err(Error::Unread(gap.clone()));
    }
    match source.get::<PartialObjectMeta>(&Kind::NAMESPACE, "", options.namespace(source)).await? {
        Ok(None) if !options.all_namespaces => {
            Err(Error::NoNamespace(options.namespace(source).into()))
        }
        _ => Ok(()),
    }
}

/// A file's malformed object is bad input. On a server it is a finding.
fn refuse_malformed(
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
    /// As they are when the workload's first pod is created.
    pub fn platforms_for(&self, workload: &Workload) -> &[Platform] {
        let later = chart::awaited_hook(workload).map(|hook| self.chart.later_than(hook));
        later.and_then(|later| self.before_chart.get(&later)).unwrap_or(&self.platforms)
    }

    async fn read_platforms_of_hooks(
        &mut self,
        source: &Source,
        options: &Options,
        releases: &[OpenShiftVersion],
    ) -> Result<(), Error> {
        let hooks = self.workloads.judged.iter().filter_map(chart::awaited_hook);
        let sets: BTreeSet<_> = hooks.map(|hook| self.chart.later_than(hook)).collect();
        for later in sets.into_iter().filter(|later| !later.is_empty()) {
            let source =
                Source { files: Some(self.chart.without(&later)), server: source.server.clone() };
            let (platforms, _) = self.read_platforms(&source, options, releases).await?;
            self.before_chart.insert(later, platforms);
        }
        Ok(())
    }

    async fn read_projects(&mut self, source: &Source, options: &Options) -> Result<(), Error> {
        let (kind, names) = (Kind::NAMESPACE, self.workloads.namespaces());
        let mut listed = BTreeMap::new();
        if names.len() >= MANY_NAMESPACES {
            let take = |PartialObjectMeta { metadata }| {
                drop(listed.insert(metadata.name.clone(), metadata))
            };
            let _read_one_by_one_instead = source.each(&kind, &ListOptions::all(), take).await?;
        }
        let read = async |name: &Str| match listed.get(name) {
            Some(metadata) => Ok(Ok(Some(PartialObjectMeta { metadata: metadata.clone() }))),
            None => source.get::<PartialObjectMeta>(&kind, "", name).await,
        };
        for (name, read) in names.iter().zip(try_join_all(names.iter().map(read)).await?) {
            if let Err(gap @ Gap::Forbidden { .. }) = &read {
                self.unread_namespaces.push((name.clone(), gap.clone()));
            }
            let absent = || Meta { name: name.clone(), ..Meta::default() };
            let project = Project::new(
                read.ok().flatten().map_or_else(absent, |it| it.metadata),
                options.uid_range,
            );
            if let Some(defect) = &project.defect {
                refuse_malformed(source, &kind, name, defect)?;
            }
            self.projects.insert(name.clone(), project);
        }
        Ok(())
    }

    async fn read_platforms(
        &mut self,
        source: &Source,
        options: &Options,
        releases: &[OpenShiftVersion],
    ) -> Result<(Vec<Platform>, Evaluator), Error> {
        let mut objects: Vec<SccObject> = Vec::new();
        let listed = source.each(&Kind::SCC, &ListOptions::all(), |it| objects.push(it)).await?;
        self.unread_sccs = listed.err().filter(|_| self.cluster_type == ClusterType::OpenShift);
        let (mut read, mut broken) = (Vec::new(), Vec::new());
        for object in objects {
            let name = object.metadata.name.clone();
            let is_from_chart = object.metadata.uid.is_empty()
                && source.is_from_file(&Kind::SCC, "", &name)
                && !bootstrap::is_default_scc(&name);
            match Scc::try_from(object) {
                Ok(scc) => read.push(Scc { is_from_chart, ..scc }),
                Err(defect) => {
                    refuse_malformed(source, &Kind::SCC, &name, &defect)?;
                    broken.push((name, defect));
                }
            }
        }
        if read.iter().any(|scc| !scc.volumes.allow(&TOKEN)) {
            self.read_accounts(source).await?;
        }

        let is_whole = self.cluster_type == ClusterType::OpenShift
            && self.unread_sccs.is_none()
            && options.openshift_versions.is_empty();
        let basis = if is_whole { Basis::Cluster } else { Basis::Default };
        let mut platforms: Vec<_> =
            releases.iter().map(|&release| Platform::new(release, basis, &read, &broken)).collect();
        // Whether a chart's SCC is unused depends on the workloads that were not asked about, too.
        let has_chart_scc = read.iter().any(|scc| scc.is_from_chart);
        let others = self.workloads.others.iter().filter(|_| has_chart_scc);
        let accounts: BTreeSet<Account> =
            self.workloads.judged.iter().chain(others).map(Workload::account).collect();
        if !options.only.is_empty() {
            grant_exactly(&mut platforms, &options.only, &accounts)?;
            return Ok((platforms, Evaluator::default()));
        }
        let namespaces: Vec<&str> = self.projects.keys().map(Str::as_str).collect();
        let mut evaluator = Evaluator::gather(source, &namespaces).await?;
        if let Some(files) = &source.files {
            evaluator.extend(&bundle::grants(files).map_err(cluster::Error::from)?);
        }
        for platform in &mut platforms {
            platform
                .grant(source, evaluator.clone(), &accounts, &self.chart.implied_namespaces)
                .await
                .map_err(cluster::Error::from)?;
        }
        Ok((platforms, evaluator))
    }

    /// An account that withholds its token matters only to an SCC that refuses the token's volume.
    async fn read_accounts(&mut self, source: &Source) -> Result<(), Error> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct ServiceAccount {
            metadata: Meta,
            automount_service_account_token: Option<bool>,
        }
        let mut withholding = BTreeSet::new();
        for namespace in self.projects.keys() {
            let take = |ServiceAccount { metadata, automount_service_account_token: mounts }| {
                withholding
                    .extend((mounts == Some(false)).then_some((metadata.namespace, metadata.name)));
            };
            let _else_it_mounts = source
                .each(&Kind::SERVICE_ACCOUNT, &ListOptions::namespace(namespace), take)
                .await?;
        }
        for workload in &mut self.workloads.judged {
            workload.pod.account_withholds_token |= withholding.contains(&workload.account());
        }
        Ok(())
    }
}

fn grant_exactly(
    platforms: &mut [Platform],
    names: &[Str],
    accounts: &BTreeSet<Account>,
) -> Result<(), Error> {
    let sound = platforms.iter().flat_map(|platform| &platform.sccs).map(|scc| &scc.name);
    let broken = platforms.iter().flat_map(|platform| &platform.broken).map(|(name, _)| name);
    let known: BTreeSet<&Str> = sound.chain(broken).collect();
    if let Some(name) = names.iter().find(|name| !known.contains(name)) {
        let hint = match words::nearest(name, &known) {
            Some(nearest) => format!("did you mean {nearest}?"),
            None => {
                format!("known: {}", Vec::from_iter(known.iter().map(|it| it.as_str())).join(", "))
            }
        };
        return Err(Error::UnknownScc(name.clone(), hint));
    }
    platforms.iter_mut().for_each(|platform| platform.grant_exactly(names, accounts));
    Ok(())
}
