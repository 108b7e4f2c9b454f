//! Selects the workloads to judge, and finds the others that may share their service accounts.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::reported_refusal::{self, ReportedRefusal};
use super::workload::{Account, Unjudged, Workload, WorkloadSource};
use crate::cluster::{self, Gap, Source};
use crate::k8s::{DecodeError, Kind, ListOptions, Str, WorkloadKind};
use crate::manifest::Manifests;
use crate::scc::error::Error;
use crate::scc::options::Options;
use crate::scc::target::Target;

/// The workloads that were read, sorted by what the run does with them.
#[derive(Debug, Default)]
pub(crate) struct Selection {
    /// The workloads that the user asked about.
    pub judged: Vec<Workload>,
    /// The other workloads of the same namespaces, which a grant may reach too.
    pub others: Vec<Workload>,
    pub unjudged: Vec<Unjudged>,
    pub reported_refusals: Vec<ReportedRefusal>,
    /// The forbidden lists of workloads that were to be judged.
    pub gaps: Vec<Gap>,
    /// The lists of workloads that were forbidden, whether or not those were to be judged.
    forbidden_lists: Vec<ListOptions>,
    /// The kind, namespace and name of every workload read so far that may own another.
    owners: FxHashSet<(Str, Str, Str)>,
}

/// A workload that runs as some service account.
#[derive(Clone, Copy)]
pub(crate) struct AccountUser<'a> {
    pub workload: &'a Workload,
    /// Whether the user asked about the workload. No fix changes any other.
    pub is_judged: bool,
}

/// The workloads of a [`Selection`], judged or not, by service account.
pub(crate) struct AccountUsers<'a> {
    pub by_account: FxHashMap<Account, Vec<AccountUser<'a>>>,
}

impl<'a> AccountUsers<'a> {
    pub(crate) fn index(selection: &'a Selection) -> Self {
        let mut by_account: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (workloads, is_judged) in [(&selection.judged, true), (&selection.others, false)] {
            for workload in workloads {
                let user = AccountUser { workload, is_judged };
                by_account.entry(workload.account()).or_default().push(user);
            }
        }
        Self { by_account }
    }

    /// The workloads in other objects that run as this one's account.
    pub(crate) fn sharing_with(
        &self,
        workload: &Workload,
    ) -> impl Iterator<Item = &AccountUser<'a>> {
        let users = self.by_account.get(&workload.account()).into_iter().flatten();
        users.filter(|user| !user.workload.is_in_same_object_as(workload))
    }
}

impl Selection {
    /// Reads the files, then the server. It is an error if a named workload is in neither.
    pub(crate) async fn gather(source: &Source, options: &Options) -> Result<Self, Error> {
        let mut selection = Self::default();
        let has_files = source.files.is_some();
        if let Some(files) = &source.files {
            selection.read_files(files, options, source.server.is_some())?;
        }
        let mut missing: Vec<&Target> =
            options.targets.iter().filter(|target| !selection.has(target)).collect();
        let namespace = options.namespace(source);

        if source.server.is_some() {
            let live = Source { files: None, server: source.server.clone() };
            for target in std::mem::take(&mut missing) {
                if !selection.read_target(&live, target, namespace).await? {
                    missing.push(target);
                }
            }
            selection.list_on_server(&live, options, has_files).await?;
        }
        match missing.first() {
            Some(&target) if has_files => Err(Error::NotInInput(target.clone())),
            Some(&target) => Err(Error::NotFound(target.clone(), namespace.into())),
            None => Ok(selection),
        }
    }

    /// Whether nothing that may make pods was found.
    pub(crate) fn is_empty(&self) -> bool {
        self.judged.is_empty() && self.unjudged.is_empty() && self.reported_refusals.is_empty()
    }

    /// The namespaces of the judged workloads.
    pub(crate) fn namespaces(&self) -> BTreeSet<Str> {
        self.judged.iter().map(|workload| workload.metadata.namespace.clone()).collect()
    }

    /// Whether a namespace may have workloads that could not be listed.
    pub(crate) fn may_have_unread(&self, namespace: &str) -> bool {
        self.forbidden_lists
            .iter()
            .any(|list| list.namespace.as_deref().is_none_or(|listed| listed == namespace))
    }

    /// Adds the refusals in Events, and keeps only the refusals that the user asked about.
    pub(crate) async fn read_events(
        &mut self,
        source: &Source,
        options: &Options,
    ) -> Result<(), Error> {
        let in_events = if source.server.is_none() || options.all_namespaces {
            reported_refusal::in_events(source, ListOptions::all()).await?
        } else if source.files.is_none() {
            let query = ListOptions::namespace(options.namespace(source));
            reported_refusal::in_events(source, query).await?
        } else {
            // With `-f` and `--live` the question is what the files would do, not what has been.
            Vec::new()
        };
        let mut asked: FxHashSet<_> = self.judged.iter().map(Workload::object_ref).collect();
        asked.extend(self.unjudged.iter().map(|unjudged| unjudged.object.clone()));

        // A Deployment's status repeats that of its ReplicaSet, which is not judged.
        self.reported_refusals
            .retain(|refusal| asked.contains(&refusal.object) || refusal.built_in_kind().is_none());
        self.reported_refusals.extend(in_events);
        if !options.targets.is_empty() {
            self.reported_refusals.retain(|refusal| asked.contains(&refusal.object));
        }
        Ok(())
    }

    /// Whether the object that a target names has been read.
    fn has(&self, target: &Target) -> bool {
        self.judged.iter().any(|workload| target.matches(&workload.kind, &workload.metadata.name))
            || self.unjudged.iter().any(|field| target.matches(&field.kind, &field.object.name))
    }

    /// Records that a workload may own others. Kinds are read owners first.
    fn note_owner(&mut self, workload: &Workload) {
        let Workload { kind, metadata, .. } = workload;
        if *kind != Kind::POD && !workload.is_custom_resource() {
            let key = (kind.name.clone(), metadata.namespace.clone(), metadata.name.clone());
            self.owners.insert(key);
        }
    }

    /// Whether a workload will make pods, and no owner that was read stands for those pods already.
    fn needs_own_verdict(&self, workload: &Workload) -> bool {
        let namespace = &workload.metadata.namespace;
        let is_owned = workload.metadata.controller().is_some_and(|owner| {
            self.owners.contains(&(owner.kind.clone(), namespace.clone(), owner.name.clone()))
        });
        !workload.makes_no_pods && (!is_owned || workload.is_waiting_job)
    }

    /// Returns an object's pod templates, and keeps its reported refusal and its unjudged fields.
    fn decode_object(
        &mut self,
        kind: &Kind,
        json: &[u8],
        source: WorkloadSource,
    ) -> Result<Vec<Workload>, DecodeError> {
        self.reported_refusals.extend(reported_refusal::in_status(kind, json));
        match WorkloadKind::of(kind) {
            Some(built_in) => Ok(vec![Workload::from_built_in(built_in, json, source)?]),
            None => Workload::from_custom_resource(kind, json, source, &mut self.unjudged),
        }
    }

    fn read_files(
        &mut self,
        files: &Manifests,
        options: &Options,
        is_live: bool,
    ) -> Result<(), Error> {
        let targets = &options.targets;
        let is_named =
            |kind: &Kind, name: &str| targets.iter().any(|target| target.matches(kind, name));
        let has_default_namespace = is_live || options.namespace.is_some();
        let built_in_kinds = WorkloadKind::ALL.iter().map(|built_in| built_in.kind.clone());

        for kind in built_in_kinds.chain(files.custom_kinds()) {
            let mut take = |json: &[u8]| {
                for mut workload in self.decode_object(&kind, json, WorkloadSource::File)? {
                    let metadata = &workload.metadata;
                    if !has_default_namespace
                        && !files.names_namespace(&kind, &metadata.namespace, &metadata.name)
                    {
                        workload.source = WorkloadSource::FileWithoutNamespace;
                    }
                    self.note_owner(&workload);
                    let needs_verdict = self.needs_own_verdict(&workload);
                    if is_named(&kind, &metadata.name) || (needs_verdict && targets.is_empty()) {
                        self.judged.push(workload);
                    } else if needs_verdict {
                        self.others.push(workload);
                    }
                }
                Ok(())
            };
            files.each(&kind, &ListOptions::all(), &mut take).map_err(cluster::Error::from)?;
        }
        if !targets.is_empty() {
            self.unjudged.retain(|field| is_named(&field.kind, &field.object.name));
        }
        self.mark_shared_generate_names();
        Ok(())
    }

    /// Marks the judged workloads whose kind, namespace and name belong to several objects, which
    /// only a `generateName` allows.
    fn mark_shared_generate_names(&mut self) {
        let mut by_name: FxHashMap<_, Vec<&mut Workload>> = FxHashMap::default();
        for workload in &mut self.judged {
            let key = (workload.kind.group.clone(), workload.object_ref());
            by_name.entry(key).or_default().push(workload);
        }
        for workloads in by_name.into_values() {
            if workloads.iter().all(|workload| workload.is_in_same_object_as(workloads[0])) {
                continue;
            }
            for workload in workloads {
                workload.shares_generate_name = true;
            }
        }
    }

    /// Reads a named workload from the server, and returns whether it exists.
    async fn read_target(
        &mut self,
        live: &Source,
        target: &Target,
        namespace: &str,
    ) -> Result<bool, Error> {
        let Some(server) = &live.server else { return Ok(false) };
        let Some(kind) = target.find_kind(server).await.map_err(cluster::Error::from)? else {
            return Err(Error::UnknownType(target.clone()));
        };
        let mut templates = None;
        let mut take = |json: &[u8]| {
            templates = Some(self.decode_object(&kind, json, WorkloadSource::Server)?);
            Ok(())
        };
        live.get_json(&kind, namespace, &target.name, &mut take).await?.map_err(Error::Unread)?;
        let Some(templates) = templates else { return Ok(false) };
        if templates.is_empty() && !self.has(target) {
            return Err(Error::NoTemplate(target.clone()));
        }
        self.judged.extend(templates);
        Ok(true)
    }

    /// Lists the built-in workload kinds. If the user asked about particular workloads or files,
    /// those that are listed are only `others`.
    async fn list_on_server(
        &mut self,
        live: &Source,
        options: &Options,
        has_files: bool,
    ) -> Result<(), Error> {
        let judges_all = options.targets.is_empty() && (!has_files || options.all_namespaces);
        let queries = if !judges_all {
            self.namespaces().iter().map(|namespace| ListOptions::namespace(namespace)).collect()
        } else if options.all_namespaces {
            vec![ListOptions::all()]
        } else {
            vec![ListOptions::namespace(options.namespace(live))]
        };
        let already_read: FxHashSet<_> =
            self.judged.iter().chain(&self.others).map(Workload::object_ref).collect();

        for built_in in WorkloadKind::ALL {
            for query in &queries {
                let mut take = |json: &[u8]| {
                    let workload = Workload::from_built_in(built_in, json, WorkloadSource::Server)?;
                    self.note_owner(&workload);
                    if !self.needs_own_verdict(&workload)
                        || already_read.contains(&workload.object_ref())
                    {
                        return Ok(());
                    }
                    self.reported_refusals
                        .extend(reported_refusal::in_status(&built_in.kind, json));
                    if judges_all {
                        self.judged.push(workload);
                    } else {
                        self.others.push(workload);
                    }
                    Ok(())
                };
                let listed = live.each_json(&built_in.kind, query, &mut take).await?;
                let Err(gap @ Gap::Forbidden { .. }) = listed else { continue };
                // The server forbids a list before it looks whether it has the kind, and few roles
                // name DeploymentConfigs, which only OpenShift has.
                if built_in.kind != Kind::DEPLOYMENT_CONFIG {
                    self.forbidden_lists.push(query.clone());
                }
                if judges_all {
                    self.gaps.push(gap);
                }
            }
        }
        Ok(())
    }
}
