//! Finds the workloads to judge, and the others that share their service accounts.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::cluster::{Gap, Source};
use crate::k8s::{DecodeError, Kind, ListOptions, Str, WorkloadKind};
use crate::manifest::Manifests;
use crate::scc::error::Error;
use crate::scc::options::Options;
use crate::scc::snapshot::reported_refusal as reported;
use crate::scc::snapshot::reported_refusal::ReportedRefusal;
use crate::scc::snapshot::workload::{Origin, Unjudged, Workload};
use crate::scc::target::Target;

#[derive(Debug, Default)]
pub struct Workloads {
    pub judged: Vec<Workload>,
    /// In the same namespaces, and not asked about.
    pub others: Vec<Workload>,
    pub unjudged: Vec<Unjudged>,
    pub reported: Vec<ReportedRefusal>,
    pub gaps: Vec<Gap>,
    /// The kind, namespace and name of every object that may own another.
    owners: FxHashSet<(Str, Str, Str)>,
}

pub async fn gather(source: &Source, options: &Options) -> Result<Workloads, Error> {
    let mut workloads = Workloads::default();
    let files = source.files.as_ref();
    if let Some(files) = files {
        workloads.read_files(files, options, source.server.is_some())?;
    }
    let mut found: Vec<bool> = options.targets.iter().map(|target| workloads.has(target)).collect();
    if source.server.is_some() {
        let live = Source { files: None, server: source.server.clone() };
        for (target, found) in options.targets.iter().zip(&mut found).filter(|(_, found)| !**found)
        {
            *found = workloads.read_target(&live, target, options.namespace(source)).await?;
        }
        workloads.read_server(&live, options, files).await?;
    }
    match options.targets.iter().zip(found).find(|(_, found)| !found) {
        Some((target, _)) if files.is_some() => Err(Error::NotInInput(target.clone())),
        Some((target, _)) => Err(Error::NotFound(target.clone(), options.namespace(source).into())),
        None => Ok(workloads),
    }
}

impl Workloads {
    /// Whether nothing that may make pods was found.
    pub fn is_empty(&self) -> bool {
        self.judged.is_empty() && self.unjudged.is_empty() && self.reported.is_empty()
    }

    /// Adds the refusals in Events, and keeps only those of the objects that were asked about.
    pub async fn read_events(&mut self, source: &Source, options: &Options) -> Result<(), Error> {
        let in_events = if source.server.is_none() || options.all_namespaces {
            reported::in_events(source, ListOptions::all()).await?
        } else if source.files.is_none() {
            reported::in_events(source, ListOptions::namespace(options.namespace(source))).await?
        } else {
            // The question is what the files would do, and not what has been.
            Vec::new()
        };
        let unjudged = self.unjudged.iter().map(|unjudged| unjudged.object.clone());
        let asked =
            FxHashSet::from_iter(self.judged.iter().map(Workload::object_ref).chain(unjudged));
        let is_all_asked = options.targets.is_empty();
        // A Deployment's status repeats that of its ReplicaSet.
        self.reported.retain(|refusal| {
            asked.contains(&refusal.object) || !refusal.is_of_built_in_workload()
        });
        self.reported.extend(in_events);
        self.reported.retain(|refusal| is_all_asked || asked.contains(&refusal.object));
        Ok(())
    }

    fn has(&self, target: &Target) -> bool {
        self.judged.iter().any(|it| target.picks(&it.kind, &it.metadata.name))
            || self.unjudged.iter().any(|it| target.picks(&it.kind, &it.object.name))
    }

    pub fn namespaces(&self) -> BTreeSet<Str> {
        self.judged.iter().map(|workload| workload.metadata.namespace.clone()).collect()
    }

    /// Whether it stands for pods that are yet to be made, and no owner already does.
    fn counts(&mut self, workload: &Workload) -> bool {
        let Workload { kind, metadata, .. } = workload;
        if *kind != Kind::POD && !workload.is_custom() {
            self.owners.insert((
                kind.name.clone(),
                metadata.namespace.clone(),
                metadata.name.clone(),
            ));
        }
        let is_owned = metadata.controller().is_some_and(|owner| {
            self.owners.contains(&(
                owner.kind.clone(),
                metadata.namespace.clone(),
                owner.name.clone(),
            ))
        });
        !workload.is_idle && (!is_owned || workload.is_waiting_job)
    }

    fn read(
        &mut self,
        kind: &Kind,
        json: &[u8],
        origin: Origin,
    ) -> Result<Vec<Workload>, DecodeError> {
        self.reported.extend(reported::in_status(kind, json));
        if let Some(known) = WorkloadKind::of(kind) {
            return Ok(vec![Workload::built_in(known, json, origin)?]);
        }
        let templates = Workload::custom(kind, json, origin)?.into_iter();
        Ok(templates.filter_map(|it| it.map_err(|it| self.unjudged.push(*it)).ok()).collect())
    }

    fn read_files(
        &mut self,
        files: &Manifests,
        options: &Options,
        live: bool,
    ) -> Result<(), Error> {
        let custom = files.custom_kinds();
        let has_namespace = live || options.namespace.is_some();
        for kind in WorkloadKind::ALL.iter().map(|it| it.kind.clone()).chain(custom) {
            let mut take = |json: &[u8]| {
                for mut workload in self.read(&kind, json, Origin::File)? {
                    let (namespace, name) = (&workload.metadata.namespace, &workload.metadata.name);
                    if !(has_namespace || files.names_namespace(&kind, namespace, name)) {
                        workload.origin = Origin::FileWithoutNamespace;
                    }
                    let counts = self.counts(&workload);
                    let is_named = options
                        .targets
                        .iter()
                        .any(|target| target.picks(&kind, &workload.metadata.name));
                    if is_named || (counts && options.targets.is_empty()) {
                        self.judged.push(workload);
                    } else if counts {
                        self.others.push(workload);
                    }
                }
                Ok(())
            };
            files
                .each(&kind, &ListOptions::all(), &mut take)
                .map_err(crate::cluster::Error::from)?;
        }
        let is_picked = |it: &Unjudged| {
            options.targets.iter().any(|target| target.picks(&it.kind, &it.object.name))
        };
        self.unjudged.retain(|it| options.targets.is_empty() || is_picked(it));
        self.mark_shared_generate_names();
        Ok(())
    }

    fn mark_shared_generate_names(&mut self) {
        let mut namesakes: FxHashMap<_, Vec<&mut Workload>> = FxHashMap::default();
        for workload in &mut self.judged {
            namesakes
                .entry((workload.kind.group.clone(), workload.object_ref()))
                .or_default()
                .push(workload);
        }
        for all in namesakes
            .into_values()
            .filter(|all| !all.is_sorted_by(|a, b| a.is_in_same_object_as(b)))
        {
            all.into_iter().for_each(|workload| workload.shares_generate_name = true);
        }
    }

    async fn read_target(
        &mut self,
        live: &Source,
        target: &Target,
        namespace: &str,
    ) -> Result<bool, Error> {
        let Some(server) = &live.server else { return Ok(false) };
        let kind = target.kind(server).await.map_err(crate::cluster::Error::from)?;
        let kind = kind.ok_or_else(|| Error::UnknownType(target.clone()))?;
        let mut found = None;
        let mut take =
            |json: &[u8]| self.read(&kind, json, Origin::Server).map(|it| found = Some(it));
        live.get_json(&kind, namespace, &target.name, &mut take).await?.map_err(Error::Unread)?;
        let Some(templates) = found else { return Ok(false) };
        if templates.is_empty() && !self.has(target) {
            return Err(Error::NoTemplate(target.clone()));
        }
        self.judged.extend(templates);
        Ok(true)
    }

    async fn read_server(
        &mut self,
        live: &Source,
        options: &Options,
        files: Option<&Manifests>,
    ) -> Result<(), Error> {
        let judges_all = options.targets.is_empty() && (files.is_none() || options.all_namespaces);
        let queries = match (judges_all, options.all_namespaces) {
            (true, true) => vec![ListOptions::all()],
            (true, false) => vec![ListOptions::namespace(options.namespace(live))],
            (false, _) => self.namespaces().iter().map(|it| ListOptions::namespace(it)).collect(),
        };
        let known: FxHashSet<_> =
            self.judged.iter().chain(&self.others).map(Workload::object_ref).collect();
        for built_in in WorkloadKind::ALL {
            for query in &queries {
                let mut take = |json: &[u8]| {
                    let workload = Workload::built_in(built_in, json, Origin::Server)?;
                    if self.counts(&workload) && !known.contains(&workload.object_ref()) {
                        self.reported.extend(reported::in_status(&built_in.kind, json));
                        if judges_all { &mut self.judged } else { &mut self.others }.push(workload);
                    }
                    Ok(())
                };
                if let Err(gap @ Gap::Forbidden { .. }) =
                    live.each_json(&built_in.kind, query, &mut take).await?
                {
                    self.gaps.extend(judges_all.then_some(gap));
                }
            }
        }
        Ok(())
    }
}
